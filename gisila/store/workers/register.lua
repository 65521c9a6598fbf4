-- ARGV: worker, lease, queues (JSON), identity (JSON), and if it has a catalog: revision, pool, catalog (JSON)
--include tasks/_push
--include workers/_routes
local key = prefix .. WORKER .. ARGV[2]
write_despite_maxmemory()
mark_format()
if call('EXISTS', key) == 1 then return end
call('HSET', key, 'applied', 0, 'reported', 0, 'lease', ARGV[3], 'queues', ARGV[4], 'identity', ARGV[5], 'since', now())
call('HSET', key, 'steady_since', real_now())
call('ZADD', prefix .. LEASES, now() + ARGV[3], ARGV[2])
for _, queue in ipairs(cjson.decode(ARGV[4])) do
  call('ZADD', prefix .. QUEUES, now() + QUEUE_CHECKED_EVERY, queue)
  call('PERSIST', prefix .. STATS .. queue)
end
if ARGV[6] then
  call('HSET', key, 'revision', ARGV[6])
  publish(ARGV[6], ARGV[7], ARGV[4], ARGV[8])
end
