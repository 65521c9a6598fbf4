--include tasks/_find
--include tasks/_large
--include tasks/_message
--include tasks/_results
local REVOKED_RESULT = '{"state":"revoked","error":{"type":"Revoked","message":"the task was revoked"}}'
local DAY = 86400000

-- Marks a task, and says whether it had not finished. A worker then ends it, with all that follows from it.
local function revoke(id)
  if call('EXISTS', prefix .. RESULT .. id) == 1 then return call('ZSCORE', prefix .. REVOKED, id) ~= false end
  call('ZREMRANGEBYSCORE', prefix .. REVOKED, '-inf', now() - 30 * DAY) -- marks that met no message
  call('ZADD', prefix .. REVOKED, now(), id)
  local worker = find_claimed(id)
  if worker then
    ring('heartbeat:' .. worker)
    return true
  end
  store_result(id, REVOKED_RESULT, DAY)
  local queue, message = find_parked(id)
  if queue then
    call('HDEL', prefix .. PARKED .. queue, id)
    if call('ZREM', prefix .. DELAYED .. queue, id) == 0 then
      call('ZREM', prefix .. HELD .. queue .. '|' .. task_of(message), id)
    end
    push_to_head(queue, message)
  end
  return true
end
