--include workers/_workers
-- The worker that holds the task, its queue and its message or ticket; or nothing.
local function find_claimed(id)
  for _, worker in ipairs(call('ZRANGE', prefix .. LEASES, 0, -1)) do
    for _, queue in ipairs(queues_of(worker)) do
      local message = call('HGET', claimed_key(worker, queue), id)
      if message then return worker, queue, message end
    end
  end
end

-- The queue in which the task is delayed or held, and its message or ticket; or nothing.
local function find_parked(id)
  for _, queue in ipairs(call('SMEMBERS', prefix .. QUEUES)) do
    local message = call('HGET', prefix .. PARKED .. queue, id)
    if message then return queue, message end
  end
end
