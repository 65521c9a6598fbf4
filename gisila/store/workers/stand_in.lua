-- Renews the lease of a worker whose heartbeat is silent, if one of its handlers may be the cause.
-- A handler is no excuse for longer than its time limit, since a silent worker cannot enforce that limit.
-- ARGV: worker, time limits (JSON: task -> milliseconds), the limit of other tasks, how long it has been silent
-- Reply: 0 if it did not renew the lease; 1 if it did; 2 if it did, and another worker's has run out
--include workers/_renewal
local worker, limits, longest, silence = ARGV[2], cjson.decode(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

local function has_excuse()
  for _, queue in ipairs(queues_of(worker)) do
    for _, id in ipairs(call('SMEMBERS', claimed_key(worker, queue))) do
      local record = call('HGET', prefix .. TASKS, id)
      local header = record and cjson.decode(string.match(record, '^[^\n]*'))
      if header and silence < (header.time_limit or limits[header.task] or longest) then return true end
    end
  end
  return silence < longest and call('EXISTS', prefix .. TAKEN_NOTICES .. worker) == 1 -- an on_finished hook runs
end

local lease, connected = lease_of(worker)
if not lease or not has_excuse() then return 0 end
renew(worker, lease, connected)
return call('ZCOUNT', prefix .. LEASES, '-inf', now()) > 0 and 2 or 1
