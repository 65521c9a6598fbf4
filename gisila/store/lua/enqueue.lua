-- ARGV: sender, stamp, extras (JSON or empty: dedupe, joins, events),
--       then for each run of messages: queue, task, delay, eta (0: none), count, bodies...
-- Reply: nil, or JSON: id of a duplicate -> id of the task that holds its dedupe key
--include dedupe
--include events
--include joins
local RECEIPT_MICROSECONDS = 3600e6
local sender, stamp = ARGV[2], ARGV[3]

-- A sender has one request under way, and its stamps rise. So an old stamp is a resend or a late arrival.
local last_stamp = call('ZSCORE', prefix .. RECEIPTS, sender)
if last_stamp and tonumber(last_stamp) >= tonumber(stamp) then
  return string.match(call('GET', prefix .. DUPLICATE .. sender) or '', '^' .. stamp .. ' (.+)')
end

local extras = ARGV[4] ~= '' and cjson.decode(ARGV[4]) or {}
call('ZADD', prefix .. RECEIPTS, stamp, sender) -- the first write, which Redis refuses at maxmemory
if not last_stamp then
  mark_format()
  call('ZREMRANGEBYSCORE', prefix .. RECEIPTS, '-inf', math.min(now() * 1000, tonumber(stamp)) - RECEIPT_MICROSECONDS)
end
for _, join in ipairs(extras.joins or {}) do open_join(join) end

local holders = {}
local function without_duplicates(bodies)
  local fresh = {}
  for _, body in ipairs(bodies) do
    local id = string.sub(body, 8, 39)
    local key = extras.dedupe[id]
    holders[id] = key and dedupe_holder(key)
    if not holders[id] then
      if key then hold_dedupe(key, id) end
      fresh[#fresh + 1] = body
    end
  end
  return fresh
end

local position = 5
while ARGV[position] do
  local queue, task, delay, eta, count = unpack(ARGV, position, position + 4)
  local bodies = {unpack(ARGV, position + 5, position + 4 + count)}
  if extras.dedupe then bodies = without_duplicates(bodies) end
  if bodies[1] then
    queue = push_routed(queue, task, bodies, eta ~= '0' and tonumber(eta) or delay ~= '0' and now() + delay)
  end
  if extras.events then
    for _, body in ipairs(bodies) do emit_about('task_sent', string.sub(body, 8, 39), task, queue) end
  end
  position = position + 5 + count
end

if next(holders) then
  local reply = cjson.encode(holders)
  call('SET', prefix .. DUPLICATE .. sender, stamp .. ' ' .. reply, 'PX', 600000)
  return reply
end
