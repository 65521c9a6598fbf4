--include tasks/_dead
--include tasks/_dedupe
--include tasks/_joins
--include tasks/_large
--include tasks/_results
--include schedules/_outcomes
--include workers/_workers
-- Ends the steps that wait in a sequel (lib/sequel.lua), and gives them as a JSON array.
local function end_sequel(last_id, last_record, record, ttl)
  local key, steps = prefix .. SEQUEL .. last_id, {}
  for i, line in ipairs(call('LRANGE', key, 0, -1)) do
    local ids, step = string.match(line, '(%x+) (.*)')
    for first = 1, #ids, 32 do
      local id = string.sub(ids, first, first + 31)
      call('ZREM', prefix .. REVOKED, id)
      if ttl > 0 then store_result(id, id == last_id and last_record or record, ttl) end
    end
    steps[i] = step
  end
  call('UNLINK', key)
  return '[' .. table.concat(steps, ',') .. ']'
end

-- Applies a Settlement, if the worker still holds its message.
local function settle(worker, settlement)
  local id, queue = settlement.id, settlement.queue
  local returned = settlement.returns and (settlement.keep or call('HGET', claimed_key(worker, queue), id))
  if call('HDEL', claimed_key(worker, queue), id) == 0 then return end
  if returned then return push_to_head(queue, returned) end
  call('HDEL', prefix .. LARGE .. queue, id)
  if settlement.keep then call('HSET', claimed_key(worker, queue), id, requeued_form(queue, settlement.keep)) end
  call_all('ZREM', prefix .. REVOKED, settlement.ends or {})
  if settlement.refund then call('ZREM', prefix .. RATE .. settlement.refund, id) end
  for _, result in ipairs(settlement.results or {}) do store_result(result[1], result[2], result[3]) end
  for _, join in ipairs(settlement.joins or {}) do open_join(join) end
  for _, next in ipairs(settlement.pushes or {}) do
    push_routed(next.queue, next.task, next.bodies, next.delay and now() + next.delay)
  end
  if settlement.part then add_part(settlement.part, queue) end
  if settlement.closes_join then call('UNLINK', prefix .. JOIN .. id) end
  if settlement.release then release_dedupe(settlement.release, id) end
  local letter, steps = settlement.dead_letter, settlement.sequel and end_sequel(unpack(settlement.sequel))
  if letter then add_dead_letter(id, steps and string.sub(letter, 1, -2) .. ',"later_steps":' .. steps .. '}' or letter) end
  if settlement.scheduled then record_schedule_outcome(unpack(settlement.scheduled)) end
end
