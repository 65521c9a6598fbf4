--include bell
--include events
--include gates
--include message
--include workers
-- A claim moves at most this many messages besides those it takes, so that Redis stays responsive.
local MOVES = 1000

local function wake_at(claim, time)
  claim.wake = math.min(claim.wake or time, time)
end

-- `count`, or fewer once a message of this size says that so many would make the script slow.
local function fitting(count, size)
  return math.max(1, math.min(count, math.floor(2 * 1024 * 1024 / (size + 1))))
end

local function promote_due(claim, queue)
  local key = prefix .. DELAYED .. queue
  local earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')
  if earliest[1] and (claim.everything or tonumber(earliest[2]) <= now()) then
    local count = fitting(MOVES, call('HSTRLEN', prefix .. PARKED .. queue, earliest[1]))
    local ids = call('ZRANGEBYSCORE', key, '-inf', claim.everything and '+inf' or now(), 'LIMIT', 0, count)
    call('ZREMRANGEBYRANK', key, 0, #ids - 1)
    call_all('RPUSH', prefix .. READY .. queue, unpark(queue, ids))
    earliest = call('ZRANGE', key, 0, 0, 'WITHSCORES')
  end
  if earliest[1] then wake_at(claim, tonumber(earliest[2])) end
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
    local count = math.min((limit - #taken) / 2, gate and permits_of(gate, task) or MOVES)
    for _, message in ipairs(unpark(queue, count > 0 and call('LPOP', key, count) or {})) do
      local id = id_of(message)
      if gate then spend_permit(gate, task, id) end
      taken[#taken + 1] = id
      taken[#taken + 1] = message
    end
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
  claim.moves = claim.moves + 1 + #message / 2048
  if claim.events and not gate.paused then emit_about('task_rate_limited', id, task, queue) end
  return false
end

local function take_ready(claim, queue, taken, limit)
  local size, is_gated = #taken, next(claim.gates) ~= nil
  while size < limit and claim.moves < MOVES do
    local asked = (limit - size) / 2
    local messages = call('LPOP', prefix .. READY .. queue, asked) or {}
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
  for _, queue in ipairs(queues) do promote_due(claim, queue) end
  if claim.round_robin then
    for i, queue in ipairs(queues) do
      if claim.want > 0 then take(claim, queue, math.ceil(claim.want / (#queues - i + 1))) end
    end
  end
  for _, queue in ipairs(queues) do
    if claim.want > 0 then take(claim, queue, claim.want) end
    ring('queue:' .. queue, prefix .. READY .. queue) -- the rest is another worker's
  end
  if claim.moves >= MOVES then wake_at(claim, now()) end
end
