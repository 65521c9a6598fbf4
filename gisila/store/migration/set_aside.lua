-- Moves a chunk of format 1's workers and queues out of format 2's way, and lists what they hold as sources.
-- Reply: 1 if there may be more
--include migration/_sources
--include tasks/_push
--include workers/_workers
if step ~= 'set aside' then return 0 end
write_despite_maxmemory()

local worker = call('ZPOPMIN', prefix .. LEASES)[1]
if worker then
  local cause = call('HGET', prefix .. WORKER .. worker, 'seized')
    or cjson.encode({note = 'worker ' .. worker .. ' stopped renewing its lease'})
  for _, queue in ipairs(queues_of(worker)) do
    local messages, key = call('HVALS', claimed_key(worker, queue)), ASIDE .. CLAIMED .. worker .. '|' .. queue
    call_all('RPUSH', prefix .. key, messages)
    call('DEL', claimed_key(worker, queue))
    call('HINCRBY', prefix .. MIGRATION, 'total', #messages)
    if messages[1] then add_source('claimed', key, queue, cause) end
  end
  call('DEL', prefix .. WORKER .. worker)
  return 1
end

local queues = call('SPOP', prefix .. ASIDE .. QUEUES, 100)
for _, queue in ipairs(queues) do
  call('ZADD', prefix .. QUEUES, now() + QUEUE_CHECKED_EVERY, queue)
  if set_aside(READY .. queue) then add_source('ready', ASIDE .. READY .. queue, queue) end
  if set_aside(DELAYED .. queue) then add_source('delayed', ASIDE .. DELAYED .. queue, queue) end
  for _, task in ipairs(call('SMEMBERS', prefix .. HOLDS .. queue)) do
    local key = HELD .. queue .. '|' .. task
    if set_aside(key) then add_source('held', ASIDE .. key, queue) end
  end
  call('DEL', prefix .. HOLDS .. queue)
end
if not queues[1] then begin('sweep') end
return 1
