--include _wakeup
--include tasks/_sequel
--include tasks/_ticket
-- Where workers published the task, or nil.
local function route_of(task)
  return call('HGET', prefix .. ROUTES, task) or nil
end

-- Queues messages, or delays them until `due`. A body is a message's JSON without its closing brace.
local function push(queue, bodies, due)
  local stamp = string.format(',"at":%.0f', now())
  local messages, find = {}, string.find
  for i, body in ipairs(bodies) do
    local newline = find(body, '\n', 1, true)
    if newline then bodies[i] = with_next_step(body, newline) end
  end
  if due and due > now() then
    local score = string.format('%.0f', due)
    local dues = {}
    stamp = stamp .. ',"due":' .. score .. '}'
    for i, body in ipairs(bodies) do
      local id = string.sub(body, 8, 39)
      messages[2 * i - 1], messages[2 * i] = id, queued_form(queue, body, stamp)
      dues[2 * i - 1], dues[2 * i] = score, id
    end
    local earliest = call('ZRANGE', prefix .. DELAYED .. queue, 0, 0, 'WITHSCORES')[2]
    call_all('HSET', prefix .. PARKED .. queue, messages)
    call_all('ZADD', prefix .. DELAYED .. queue, dues)
    if earliest and tonumber(earliest) <= due then return end
  else
    stamp = stamp .. '}'
    for i, body in ipairs(bodies) do messages[i] = queued_form(queue, body, stamp) end
    if call_all('RPUSH', prefix .. READY .. queue, messages) > #messages then return end
  end
  call('SADD', prefix .. QUEUES, queue)
  ring('queue:' .. queue)
end

-- As `push`, where an empty queue means the task's published one.
local function push_routed(queue, task, bodies, due)
  if queue == '' then queue = route_of(task) or 'default' end
  push(queue, bodies, due)
  return queue
end
