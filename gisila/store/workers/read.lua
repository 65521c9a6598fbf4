-- Lists the workers, or the catalogs of their tasks.
-- ARGV: 'workers' or 'catalogs'
-- Reply for workers: now, then for each worker: id, expiry, how many tasks it holds, and the fields below
-- Reply for catalogs: pool, catalog, pool, catalog...
--include workers/_workers
if ARGV[2] == 'catalogs' then return call('HGETALL', prefix .. CATALOGS) end

local reply = {now()}
local leases = call('ZRANGE', prefix .. LEASES, 0, -1, 'WITHSCORES')
for i = 1, #leases, 2 do
  local worker = leases[i]
  local fields = call('HMGET', prefix .. WORKER .. worker, 'identity', 'activity', 'queues', 'since', 'lease', 'retired')
  reply[#reply + 1] = {worker, leases[i + 1], count_claimed(worker), unpack(fields)}
end
return reply
