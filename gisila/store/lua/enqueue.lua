-- ARGV: sender, stamp, extras (JSON or empty: dedupe, joins, events),
--       then for each run of messages: queue, task, delay, eta (0: none), count, bodies...
-- Reply: the id of the task that already holds the dedupe key, or nil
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
local holder = extras.dedupe and dedupe_holder(extras.dedupe)
if holder then
  call('SET', prefix .. DUPLICATE .. sender, stamp .. ' ' .. holder, 'PX', 600000)
  return holder
end
if extras.dedupe then hold_dedupe(extras.dedupe, string.sub(ARGV[10], 8, 39)) end
for _, join in ipairs(extras.joins or {}) do open_join(join) end

local position = 5
while ARGV[position] do
  local queue, task, delay, eta, count = unpack(ARGV, position, position + 4)
  local bodies = {unpack(ARGV, position + 5, position + 4 + count)}
  queue = push_routed(queue, task, bodies, eta ~= '0' and tonumber(eta) or delay ~= '0' and now() + delay)
  if extras.events then
    for _, body in ipairs(bodies) do emit_about('task_sent', string.sub(body, 8, 39), task, queue) end
  end
  position = position + 5 + count
end
