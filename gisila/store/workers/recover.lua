-- Ends a worker's lease, and puts one batch of its tasks back. The worker is forgotten once it holds none.
-- ARGV: worker, only if expired (1 or 0), cause (JSON)
-- Reply: how many went back, and 1 if there are more
--include workers/_routes
--include workers/_transitions
local worker = ARGV[2]
local key = prefix .. WORKER .. worker
local expiry = call('ZSCORE', prefix .. LEASES, worker)
if not expiry then return {0, 0} end
local cause = call('HGET', key, 'recovered')
if not cause and ARGV[3] == '1' and tonumber(expiry) > now() then return {0, 0} end

make_room(0)
if not cause then
  cause = ARGV[4]
  call('HSET', key, 'recovered', cause)
  call('ZADD', prefix .. LEASES, 0, worker) -- so that another finishes the job if this caller dies
end
cause = cjson.decode(cause)

local count = 0
for _, queue in ipairs(queues_of(worker)) do
  for _, id in ipairs(call('SMEMBERS', claimed_key(worker, queue))) do
    if count == 500 then return {count, 1} end
    local task = unclaim(worker, queue, id)
    count = count + 1
    if task and task.is_revoked then
      end_unclaimed(task)
    elseif task then
      local header = task.header
      change(task, {deliveries = (header.deliveries or 1) + 1, note = cause.note})
      if cause.is_crash then header.crashes = (header.crashes or 0) + 1 else header.alone = nil end
      push_to_head(task)
    end
  end
end
call('DEL', key, prefix .. WAKEUP .. 'worker:' .. worker)
call('ZREM', prefix .. LEASES, worker)
derive_routes()
return {count, 0}
