-- ARGV: worker, lease, queues (JSON), identity (JSON)
local key = prefix .. WORKER .. ARGV[2]
write_despite_maxmemory()
mark_format()
if call('EXISTS', key) == 1 then return end
call('HSET', key, 'applied', 0, 'reported', 0, 'lease', ARGV[3], 'queues', ARGV[4], 'identity', ARGV[5], 'since', now())
call('ZADD', prefix .. LEASES, now() + ARGV[3], ARGV[2])
call_all('SADD', prefix .. QUEUES, cjson.decode(ARGV[4]))
