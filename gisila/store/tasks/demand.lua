-- Counts each queue's work without reading a payload.
-- ARGV: horizon (milliseconds), the queues whose wakeups the caller waited for (JSON), the most queues to count,
--       queues... (none: all)
-- Reply: now, pauses, pools that have a catalog, the queues that were left out, then for each queue: name, ready, due,
--        soon, delayed, next due, running, orphaned, workers, since when the oldest ready task has waited, counters,
--        (task, held, task, held...)
--include tasks/_lanes
--include tasks/_records
--include workers/_workers
local queues, is_counted, left_out = {}, {}, {}
for i, queue in ipairs(#ARGV > 4 and {unpack(ARGV, 5)} or call('ZRANGE', prefix .. QUEUES, 0, -1)) do
  is_counted[queue] = i <= tonumber(ARGV[4])
  table.insert(is_counted[queue] and queues or left_out, queue)
end
local leases = call('ZRANGE', prefix .. LEASES, 0, -1, 'WITHSCORES')
local running, orphaned, workers = {}, {}, {}
for i = 1, #leases, 2 do
  local is_live = tonumber(leases[i + 1]) > now()
  local counts = is_live and running or orphaned
  for _, queue in ipairs(queues_of(leases[i])) do
    if is_counted[queue] then counts[queue] = (counts[queue] or 0) + call('SCARD', claimed_key(leases[i], queue)) end
    if is_live then workers[queue] = (workers[queue] or 0) + 1 end
  end
end

-- A wakeup reaches one waiter, and the caller may have taken one from a worker that has started meanwhile.
for _, queue in ipairs(cjson.decode(ARGV[3])) do
  if workers[queue] then
    write_despite_maxmemory()
    wake('queue:' .. queue)
  end
end

local function waiting_since(lane, index)
  local record = record_at(lane, index)
  local header = record and header_of(record) or {}
  return header.due or header.at or now()
end

local reply = {now(), call('SMEMBERS', prefix .. PAUSED), call('HKEYS', prefix .. CATALOGS), left_out}
for _, queue in ipairs(queues) do
  local delayed, held = prefix .. DELAYED .. queue, {}
  for _, task in ipairs(call('SMEMBERS', prefix .. HOLDS .. queue)) do
    held[#held + 1] = task
    held[#held + 1] = length_of(lane_of(IS_HELD, queue, task))
  end
  local ready, urgent = lane_of(IS_READY, queue), lane_of(IS_URGENT, queue)
  reply[#reply + 1] = {
    queue,
    length_of(ready) + length_of(urgent),
    call('ZCOUNT', delayed, '-inf', now()),
    call('ZCOUNT', delayed, now() + 1, now() + ARGV[2]),
    call('ZCARD', delayed),
    call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2] or '',
    running[queue] or 0,
    orphaned[queue] or 0,
    workers[queue] or 0,
    math.min(waiting_since(ready, 0), waiting_since(urgent, -1)),
    call('HMGET', prefix .. STATS .. queue, 'runs', 'failed', 'retried', 'run_microseconds', 'wait_milliseconds'),
    held,
  }
end
return reply
