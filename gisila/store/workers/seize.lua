-- Takes a worker's lease, puts messages back, and lists more. The worker is forgotten once it holds none.
-- ARGV: worker, only if expired (1 or 0), cause (JSON), then for each message to put back: queue, id, message
-- Reply: the first seizure's cause, then queue, id, message...; or nil when nothing is left to do
--include tasks/_large
--include workers/_workers
local worker = ARGV[2]
local key = prefix .. WORKER .. worker
local expiry = call('ZSCORE', prefix .. LEASES, worker)
if not expiry then return end
local cause = call('HGET', key, 'seized')
if not cause and ARGV[3] == '1' and tonumber(expiry) > now() then return end

write_despite_maxmemory()
if not cause then
  cause = ARGV[4]
  call('HSET', key, 'seized', cause)
  call('ZADD', prefix .. LEASES, 0, worker) -- so that another finishes the job if this caller dies
end
for i = 5, #ARGV, 3 do
  if call('HDEL', claimed_key(worker, ARGV[i]), ARGV[i + 1]) == 1 then push_to_head(ARGV[i], ARGV[i + 2]) end
end

local reply, bytes = {cause}, 0
for _, queue in ipairs(queues_of(worker)) do
  for _, id in ipairs(call('HKEYS', claimed_key(worker, queue))) do
    if #reply > 1500 or bytes > 2 * 1024 * 1024 then return reply end
    local message = whole(queue, call('HGET', claimed_key(worker, queue), id))
    bytes = bytes + #message
    for _, value in ipairs({queue, id, message}) do reply[#reply + 1] = value end
  end
end
if #reply > 1 then return reply end
call('DEL', key, prefix .. BELL .. 'worker:' .. worker)
call('ZREM', prefix .. LEASES, worker)
