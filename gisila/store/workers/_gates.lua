-- A gate holds back one task's messages, for a pause or a rate limit, while other tasks pass.
-- gates: task -> {permits} for a pause or a worker's own limit, or {count, per} for a shared limit.
local function permits_of(gate, task)
  if not gate.permits then
    call('ZREMRANGEBYSCORE', prefix .. RATE .. task, '-inf', now() - gate.per)
    gate.permits = gate.count - call('ZCARD', prefix .. RATE .. task)
  end
  return gate.permits
end

local function spend_permit(gate, task, id)
  gate.permits = gate.permits - 1
  if gate.per then
    local key, start = prefix .. RATE .. task, id
    while call('ZADD', key, 'NX', now(), start) == 0 do start = start .. '+' end -- a retry has the same id
    call('PEXPIRE', key, gate.per)
  end
end

local function next_shared_permit(gate, task)
  local oldest = call('ZRANGE', prefix .. RATE .. task, 0, 0, 'WITHSCORES')[2]
  return oldest and tonumber(oldest) + gate.per or now()
end

-- Not in a list, where revoking one would search them all.
local function hold(queue, task, id, message)
  local key = prefix .. HELD .. queue .. '|' .. task
  local turn = (call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0) + 1
  if turn == 1 then call('SADD', prefix .. HOLDS .. queue, task) end
  call('HSET', prefix .. PARKED .. queue, id, message)
  call('ZADD', key, turn, id)
end

-- Takes parked messages out, in the order of `ids`.
local function unpark(queue, ids)
  local messages = {}
  if #ids == 0 then return messages end
  for _, message in ipairs(call('HMGET', prefix .. PARKED .. queue, unpack(ids))) do
    if message then messages[#messages + 1] = message end
  end
  call('HDEL', prefix .. PARKED .. queue, unpack(ids))
  return messages
end
