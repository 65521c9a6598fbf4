--include workers/_workers
-- Renews a lease. Gives how long it has been renewed without a gap, or nil if it was taken.
-- After a gap, Redis itself may have been away, or its clock may have jumped for every worker.
local function renew(worker)
  local key = prefix .. WORKER .. worker
  write_despite_maxmemory()
  local lease, recovered, steady_since = unpack(call('HMGET', key, 'lease', 'recovered', 'steady_since'))
  if not lease or recovered then return end
  local gap = now() + lease - tonumber(call('ZSCORE', prefix .. LEASES, worker) or 0)
  local two_beats = math.min(2000, lease / 2) + 150 -- see `beat_interval` in leases.py
  if not steady_since or gap < 0 or gap > two_beats then
    steady_since = now()
    call('HSET', key, 'steady_since', steady_since)
  end
  call('ZADD', prefix .. LEASES, now() + lease, worker)
  return now() - steady_since
end
