--include _wakeup
--include history/_events
--include workers/_gates
--include tasks/_large
--include tasks/_message
--include workers/_workers
-- So that Redis stays responsive, a claim stops after this much effort. Holding a message back costs 1, and so
-- does each 4 KiB of a large one.
local MOST_EFFORT = 1000

local function wake_at(claim, time)
  claim.wake = math.min(claim.wake or time, time)
end

-- Counts a ticket's body, and says whether that has used up the claim.
local function weigh(claim, queue, id, message)
  if not ticket_ending(message) then return false end
  local bytes = call('HSTRLEN', prefix .. LARGE .. queue, id)
  claim.large_bytes, claim.effort = claim.large_bytes + bytes, claim.effort + bytes / 4096
  return claim.effort >= MOST_EFFORT
end

-- Returns `values`, from `first` on, to the list that they were popped from.
local function unpop(key, values, first)
  local reversed = {}
  for i = #values, first, -1 do reversed[#reversed + 1] = values[i] end
  call_all('LPUSH', key, reversed)
end

local function promote_due(claim, queue)
  local key = prefix .. DELAYED .. queue
  local earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if earliest and (claim.everything or tonumber(earliest) <= now()) then
    local ids = call('ZRANGEBYSCORE', key, '-inf', claim.everything and '+inf' or now(), 'LIMIT', 0, 1000)
    call('ZREMRANGEBYRANK', key, 0, #ids - 1)
    call_all('RPUSH', prefix .. READY .. queue, unpark(queue, ids))
    earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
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
      local most = claim.large[queue] and 1 or limit -- a body's size is known only afterwards
      local count = math.min((limit - #taken) / 2, gate and permits_of(gate, task) or limit, most)
      local ids = count > 0 and claim.effort < MOST_EFFORT and call('ZRANGE', key, 0, count - 1) or {}
      if ids[1] then call('ZREMRANGEBYRANK', key, 0, #ids - 1) end
      for _, message in ipairs(unpark(queue, ids)) do
        local id = id_of(message)
        weigh(claim, queue, id, message)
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
  local key = prefix .. READY .. queue
  local size, is_gated, has_large = #taken, next(claim.gates) ~= nil, claim.large[queue]
  while size < limit and claim.effort < MOST_EFFORT do
    local asked = (limit - size) / 2
    local messages = call('LPOP', key, asked) or {}
    for i = 1, #messages do
      local message = messages[i]
      local id = id_of(message)
      if not (id and is_gated) or passes(claim, queue, id, message) then
        taken[size + 1], taken[size + 2] = id or made_up_id(claim), message
        size = size + 2
        if has_large and id and weigh(claim, queue, id, message) then return unpop(key, messages, i + 1) end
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
    claim.large[queue] = call('EXISTS', prefix .. LARGE .. queue) == 1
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
