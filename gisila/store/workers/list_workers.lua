-- Reply: now, then for each worker: id, expiry, its hash, how many messages it holds
--include workers/_workers
local reply = {now()}
local leases = call('ZRANGE', prefix .. LEASES, 0, -1, 'WITHSCORES')
for i = 1, #leases, 2 do
  local worker, held = leases[i], 0
  for _, queue in ipairs(queues_of(worker)) do held = held + call('SCARD', claimed_key(worker, queue)) end
  reply[#reply + 1] = {worker, leases[i + 1], call('HGETALL', prefix .. WORKER .. worker), held}
end
return reply
