-- Deletes the notices that a worker has finished, and gives it more. A worker numbers the notices that it takes.
-- ARGV: worker, the next number, how many it wants, its tasks (with a space around each), finished numbers...
-- Reply: 1 if none is left, how many have been dropped since a worker last asked, then notice, error, notice, error...
--include tasks/_notices
--include workers/_workers
local MOST_BYTES = 1024 * 1024
local worker, first, want = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local key = prefix .. TAKEN_NOTICES .. worker
local lease, recovered, given = unpack(call('HMGET', prefix .. WORKER .. worker, 'lease', 'recovered', 'notices'))
if not lease or recovered then return lease_lost() end

make_room(0)
for i = 6, #ARGV do
  local notice = call('HGET', key, ARGV[i])
  if notice then
    call('HDEL', key, ARGV[i])
    release_notice(notice)
  end
end

local reply, count, bytes = {0, 0}, 0, 0
local function field(offset)
  return string.format('%.0f', first + offset)
end

local function give(notice)
  local error = call('HGET', prefix .. NOTICE_ERRORS, error_digest(notice)) or ''
  reply[3 + 2 * count], reply[4 + 2 * count] = notice, error
  count, bytes = count + 1, bytes + #notice + #error
end

if tonumber(given or 0) > first then -- a resend
  for offset = 0, given - first - 1 do
    local notice = call('HGET', key, field(offset))
    if not notice then break end
    give(notice)
  end
  return reply
end

local names = {}
for _, name in ipairs(call('SMEMBERS', prefix .. NOTICE_TASKS)) do
  if string.find(ARGV[5], ' ' .. name .. ' ', 1, true) or not route_of(name) then names[#names + 1] = name end
end
-- The tasks take turns, so that the backlog of one holds up no other.
local turn = first
while names[1] and count < want and bytes < MOST_BYTES do
  local index = turn % #names + 1
  local notice = pop_notice(names[index])
  if notice then
    call('HSET', key, field(count), notice)
    give(notice)
    turn = turn + 1
  else
    table.remove(names, index)
  end
end
if count > 0 then call('HSET', prefix .. WORKER .. worker, 'notices', field(count)) end
if names[1] then wake('notices') end
reply[1], reply[2] = names[1] and 0 or 1, tonumber(call('HGET', prefix .. BUDGET, 'dropped_notices') or 0)
if reply[2] > 0 then call('HDEL', prefix .. BUDGET, 'dropped_notices') end
return reply
