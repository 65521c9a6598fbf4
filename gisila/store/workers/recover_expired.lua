-- For the keeper: `recover_expired` of leases.py in one call. It recovers one batch of one dead worker.
-- ARGV: the keeper's worker, cause (JSON, with %s for the dead worker)
-- Reply: how many tasks went back
--include workers/_recovery
--include workers/_renewal
local _, connected = lease_of(ARGV[2])
for _, other in ipairs(call('ZRANGEBYSCORE', prefix .. LEASES, '-inf', now(), 'LIMIT', 0, 20)) do
  if connected and connected >= tonumber(call('HGET', prefix .. WORKER .. other, 'lease') or 0) then
    return recover(other, true, string.format(ARGV[3], other))[1]
  end
end
return 0
