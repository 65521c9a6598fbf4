-- Renews a lease and takes the worker's report.
-- ARGV: worker, report number, activity (JSON), counters to add (JSON: queue -> name -> integer)
-- Reply: the revoked ids that it holds; then id, lease, id, lease... of workers whose leases ran out;
--        then 1 if this is the worker that samples the queues; then 1 if its own lease had run out
--include history/_keys
--include workers/_workers
local worker = ARGV[2]
local key = prefix .. WORKER .. worker
write_despite_maxmemory()
local lease, recovered, reported = unpack(call('HMGET', key, 'lease', 'recovered', 'reported'))
if not lease or recovered then return lease_lost() end
local had_lapsed = tonumber(call('ZSCORE', prefix .. LEASES, worker) or 0) <= now()
call('ZADD', prefix .. LEASES, now() + lease, worker)

if tonumber(ARGV[3]) > tonumber(reported) then
  call('HSET', key, 'reported', ARGV[3], 'activity', ARGV[4])
  if cjson.decode(ARGV[4]).draining then call('HSET', key, 'draining', 1) end
  for queue, counters in pairs(cjson.decode(ARGV[5])) do
    for name, amount in pairs(counters) do call('HINCRBY', prefix .. STATS .. queue, name, amount) end
  end
end

local revoked = {}
if call('EXISTS', prefix .. REVOKED) == 1 then
  for _, queue in ipairs(queues_of(worker)) do
    for _, id in ipairs(call('SMEMBERS', claimed_key(worker, queue))) do
      if call('SISMEMBER', prefix .. REVOKED, id) == 1 then revoked[#revoked + 1] = id end
    end
  end
end

local expired = {}
for _, other in ipairs(call('ZRANGEBYSCORE', prefix .. LEASES, '-inf', now(), 'LIMIT', 0, 20)) do
  expired[#expired + 1] = other
  expired[#expired + 1] = call('HGET', prefix .. WORKER .. other, 'lease') or 0
end

-- The job passes on once its holder has missed a few heartbeats.
local sampler = call('GET', prefix .. SAMPLER)
local expiry = sampler and call('ZSCORE', prefix .. LEASES, sampler)
local is_vacant = not expiry or expiry - (call('HGET', prefix .. WORKER .. sampler, 'lease') or 0) + 3000 < now()
if is_vacant and ARGV[3] ~= '0' then
  sampler = worker
  call('SET', prefix .. SAMPLER, worker, 'PX', 3600000)
end
return {revoked, expired, sampler == worker and 1 or 0, had_lapsed and 1 or 0}
