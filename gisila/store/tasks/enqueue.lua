-- ARGV: sender, stamp, extras (JSON or empty: dedupe, joins, events),
--       then for each run of messages: queue, task, delay, eta (0: none), count, bodies...
-- Reply: nil, or JSON: id of a duplicate -> id of the task that holds its dedupe key
--include tasks/_push
local RECEIPT_MICROSECONDS = 3600e6
local sender, stamp = ARGV[2], ARGV[3]

-- A sender has one request under way, and its stamps rise. So an old stamp is a resend or a late arrival.
local last_stamp = call('ZSCORE', prefix .. RECEIPTS, sender)
if last_stamp and tonumber(last_stamp) >= tonumber(stamp) then
  return string.match(call('GET', prefix .. DUPLICATE .. sender) or '', '^' .. stamp .. ' (.+)')
end

call('ZADD', prefix .. RECEIPTS, stamp, sender) -- the first write, which Redis refuses at maxmemory
if not last_stamp then
  mark_format()
  call('ZREMRANGEBYSCORE', prefix .. RECEIPTS, '-inf', math.min(now() * 1000, tonumber(stamp)) - RECEIPT_MICROSECONDS)
end

local holders, push_run = {}, push_routed
if ARGV[4] ~= '' then
  -- Lua builds every function anew on each call, so these are left out of the calls that need none.
  --include tasks/_enqueue_extras
  local extras = cjson.decode(ARGV[4])
  for _, join in ipairs(extras.joins or {}) do open_join(join) end
  push_run = function(...) push_with_extras(extras, holders, ...) end
end

local position = 5
while ARGV[position] do
  local queue, task, delay, eta, count = unpack(ARGV, position, position + 4)
  local due = eta ~= '0' and tonumber(eta) or delay ~= '0' and now() + delay
  push_run(queue, task, {unpack(ARGV, position + 5, position + 4 + count)}, due)
  position = position + 5 + count
end

if next(holders) then
  local reply = cjson.encode(holders)
  call('SET', prefix .. DUPLICATE .. sender, stamp .. ' ' .. reply, 'PX', 600000)
  return reply
end
