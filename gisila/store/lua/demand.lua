-- Counts each queue's work without decoding a message.
-- ARGV: horizon (milliseconds), queues... (none: all)
-- Reply: now, pauses, then for each queue: name, ready, due, soon, delayed, next due, running, orphaned,
--        the end of the oldest ready message, counters, (task, held, task, held...)
--include workers
local queues = #ARGV > 2 and {unpack(ARGV, 3)} or call('SMEMBERS', prefix .. QUEUES)
local leases = call('ZRANGE', prefix .. LEASES, 0, -1, 'WITHSCORES')
local running, orphaned = {}, {}
for i = 1, #leases, 2 do
  local counts = tonumber(leases[i + 1]) > now() and running or orphaned
  for _, queue in ipairs(queues_of(leases[i])) do
    counts[queue] = (counts[queue] or 0) + call('HLEN', claimed_key(leases[i], queue))
  end
end

local reply = {now(), call('SMEMBERS', prefix .. PAUSED)}
for _, queue in ipairs(queues) do
  local delayed, held = prefix .. DELAYED .. queue, {}
  for _, task in ipairs(call('SMEMBERS', prefix .. HOLDS .. queue)) do
    held[#held + 1] = task
    held[#held + 1] = call('LLEN', prefix .. HELD .. queue .. '|' .. task)
  end
  reply[#reply + 1] = {
    queue,
    call('LLEN', prefix .. READY .. queue),
    call('ZCOUNT', delayed, '-inf', now()),
    call('ZCOUNT', delayed, now() + 1, now() + ARGV[2]),
    call('ZCARD', delayed),
    call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2] or '',
    running[queue] or 0,
    orphaned[queue] or 0,
    string.sub(call('LINDEX', prefix .. READY .. queue, 0) or '', -48),
    call('HGETALL', prefix .. STATS .. queue),
    held,
  }
end
return reply
