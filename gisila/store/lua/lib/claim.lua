--include bell
--include events
--include gates
--include message
--include workers
-- So that Redis stays responsive, a claim stops after this much effort. Holding a message back costs 1, and so
-- does each 4 KiB of a queue that has large messages.
local MOST_EFFORT = 1000

local function wake_at(claim, time)
  claim.wake = math.min(claim.wake or time, time)
end

-- How many to read at once. Large messages go one by one, since their size is known only afterwards.
local function step(claim, queue, count)
  if claim.effort >= MOST_EFFORT then return 0 end
  return math.min(count, claim.large[queue] and 1 or count)
end

local function weigh(claim, queue, messages)
  if claim.large[queue] and messages[1] then claim.effort = claim.effort + 1 + #messages[1] / 4096 end
  return messages
end

local function promote_due(claim, queue)
  local key = prefix .. DELAYED .. queue
  local earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  while earliest and (claim.everything or tonumber(earliest) <= now()) and claim.effort < MOST_EFFORT / 2 do
    local latest = claim.everything and '+inf' or now()
    local ids = call('ZRANGEBYSCORE', key, '-inf', latest, 'LIMIT', 0, step(claim, queue, 1000))
    call('ZREMRANGEBYRANK', key, 0, #ids - 1)
    call_all('RPUSH', prefix .. READY .. queue, weigh(claim, queue, unpark(queue, ids)))
    earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
    if not claim.large[queue] then break end
  end
  if earliest then wake_at(claim, claim.everything and now() or tonumber(earliest)) end
end

-- A message with no id at its head gets a made-up one, so that the worker can dead-letter it.
local function made_up_id(claim)
  claim.strays = (claim.strays or 0) + 1
  return string.sub(redis.sha1hex(claim.worker .. claim.sequence .. ':' .. claim.strays), 1, 32)
end

-- Messages that were held go first, which keeps each task's order.
local function take_held(claim, queue, taken, limit)
  for _, task in ipairs(call('SMEMBERS', prefix .. HOLDS .. queue)) do
    local key, gate = prefix .. HELD .. queue .. '|' .. task, claim.gates[task]
    repeat
      local count = step(claim, queue, math.min((limit - #taken) / 2, gate and permits_of(gate, task) or limit))
      local ids = count > 0 and call('LPOP', key, count) or {}
      for _, message in ipairs(weigh(claim, queue, unpark(queue, ids))) do
        local id = id_of(message)
        if gate then spend_permit(gate, task, id) end
        taken[#taken + 1] = id
        taken[#taken + 1] = message
      end
    until #ids == 0
    if call('EXISTS', key) == 0 then
      call('SREM', prefix .. HOLDS .. queue, task)
    elseif gate then
      claim.holding[task] = gate
    end
  end
end

local function passes(claim, queue, id, message)
  local task = task_of(message)
  local gate = task and claim.gates[task]
  if not gate or call('ZSCORE', prefix .. REVOKED, id) then return true end
  if permits_of(gate, task) > 0 then
    spend_permit(gate, task, id)
    return true
  end
  hold(queue, task, id, message)
  claim.holding[task] = gate
  claim.effort = claim.effort + 1
  if claim.events and not gate.paused then emit_about('task_rate_limited', id, task, queue) end
  return false
end

local function take_ready(claim, queue, taken, limit)
  local size, is_gated = #taken, next(claim.gates) ~= nil
  while size < limit and claim.effort < MOST_EFFORT do
    local asked = step(claim, queue, (limit - size) / 2)
    local messages = weigh(claim, queue, call('LPOP', prefix .. READY .. queue, asked) or {})
    for i = 1, #messages do
      local message = messages[i]
      local id = id_of(message)
      if not (id and is_gated) or passes(claim, queue, id, message) then
        taken[size + 1], taken[size + 2] = id or made_up_id(claim), message
        size = size + 2
      end
    end
    if #messages < asked then return end
  end
end

-- Claims up to `count` more messages of one queue. claim.taken[queue] is id, message, id, message...
local function take(claim, queue, count)
  local taken = claim.taken[queue]
  local before = #taken
  take_held(claim, queue, taken, before + 2 * count)
  take_ready(claim, queue, taken, before + 2 * count)
  if #taken > before then call('HSET', claimed_key(claim.worker, queue), unpack(taken, before + 1)) end
  claim.want = claim.want - (#taken - before) / 2
end

local function unpaused_queues(claim)
  if claim.everything then return claim.queues end
  local paused, queues = {}, {}
  for _, name in ipairs(call('SMEMBERS', prefix .. PAUSED)) do
    paused[name] = true
    local task = string.match(name, '^task:(.*)')
    if task then claim.gates[task] = {permits = 0, paused = true} end
  end
  for _, queue in ipairs(claim.queues) do
    if not paused['queue:' .. queue] then queues[#queues + 1] = queue end
  end
  return queues
end

local function claim_messages(claim)
  local queues = unpaused_queues(claim)
  for _, queue in ipairs(queues) do
    if call('EXISTS', prefix .. LARGE .. queue) == 1 then
      claim.large[queue] = call('EXISTS', prefix .. READY .. queue, prefix .. PARKED .. queue) > 0
      if not claim.large[queue] then call('DEL', prefix .. LARGE .. queue) end
    end
    promote_due(claim, queue)
  end
  if claim.round_robin then
    for i, queue in ipairs(queues) do
      if claim.want > 0 then take(claim, queue, math.ceil(claim.want / (#queues - i + 1))) end
    end
  end
  for _, queue in ipairs(queues) do
    if claim.want > 0 then take(claim, queue, claim.want) end
    ring('queue:' .. queue, prefix .. READY .. queue) -- the rest is another worker's
  end
  if claim.effort >= MOST_EFFORT then wake_at(claim, now()) end
end
