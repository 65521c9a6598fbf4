--include workers/_workers
-- Gives the length of a lease and for how long it has been renewed without a gap, or nothing if it was taken.
-- In a gap, Redis itself may have been away, or its clock may have jumped for every worker.
local function lease_of(worker)
  local lease, recovered, steady_since =
    unpack(call('HMGET', prefix .. WORKER .. worker, 'lease', 'recovered', 'steady_since'))
  if not lease or recovered then return end
  local gap = now() + lease - tonumber(call('ZSCORE', prefix .. LEASES, worker) or 0)
  local two_beats = math.min(2000, lease / 2) + 150 -- see `beat_interval` in leases.py
  return lease, steady_since and gap >= 0 and gap <= two_beats and real_now() - steady_since or 0
end

local function renew(worker, lease, connected)
  write_despite_maxmemory()
  if connected == 0 then call('HSET', prefix .. WORKER .. worker, 'steady_since', real_now()) end
  call('ZADD', prefix .. LEASES, now() + lease, worker)
end
