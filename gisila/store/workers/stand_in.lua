-- Renews the lease of a worker whose heartbeat is silent, if one of its handlers may be the cause.
-- A handler is no excuse for longer than its time limit, since a silent worker cannot enforce that limit.
-- It also recovers a dead worker, by the rule of `recover_expired` in leases.py.
-- ARGV: worker, time limits (JSON: task -> milliseconds), the limit of other tasks,
--       the cause of a recovery (JSON, with %s for the dead worker), how long the worker has been silent
-- Reply: 1 if it renewed the lease, or else 0
--include tasks/_records
--include workers/_renewal
local worker, limits, longest, silence = ARGV[2], cjson.decode(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[6])

local function has_excuse()
  for _, queue in ipairs(queues_of(worker)) do
    for _, id in ipairs(call('SMEMBERS', claimed_key(worker, queue))) do
      local record = call('HGET', prefix .. TASKS, id)
      local header = record and header_of(record)
      if header and silence < (header.time_limit or limits[header.task] or longest) then return true end
    end
  end
  return silence < longest and call('EXISTS', prefix .. TAKEN_NOTICES .. worker) == 1 -- an on_finished hook runs
end

local connected = has_excuse() and renew(worker)
if not connected then return 0 end
for _, other in ipairs(call('ZRANGEBYSCORE', prefix .. LEASES, '-inf', now(), 'LIMIT', 0, 20)) do
  if connected >= tonumber(call('HGET', prefix .. WORKER .. other, 'lease') or 0) then
    --include workers/_recovery
    recover(other, true, string.format(ARGV[5], other))
    break -- one batch at a time keeps Redis responsive
  end
end
return 1
