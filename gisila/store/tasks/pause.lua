-- ARGV: 'queue' or 'task', name, paused (1 or 0)
--include _wakeup
write_despite_maxmemory()
mark_format()
local name = ARGV[2] .. ':' .. ARGV[3]
if ARGV[4] == '1' then return call('SADD', prefix .. PAUSED, name) end
for _, queue in ipairs(ARGV[2] == 'queue' and {ARGV[3]} or call('ZRANGE', prefix .. QUEUES, 0, -1)) do
  wake('queue:' .. queue)
end
return call('SREM', prefix .. PAUSED, name)
