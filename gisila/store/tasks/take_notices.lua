-- Deletes the notices that a worker has finished, and gives it more. A worker numbers the notices that it takes.
-- ARGV: worker, the next number, how many it wants, its tasks (with a space around each), finished numbers...
-- Reply: 1 if none is left, how many have been dropped since a worker last asked, then notice, error, notice, error...
--include tasks/_notices
--include workers/_workers
local MOST_BYTES, LARGE_RESULT = 1024 * 1024, 8192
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

-- A full Redis keeps no second copy of a large result that the worker has received. The notice then has '*' instead.
for _, number in ipairs(is_full and call('HKEYS', key) or {}) do
  if tonumber(number) < first and call('HSTRLEN', key, number) > LARGE_RESULT then
    local notice = call('HGET', key, number)
    local from = string.find(notice, '\n', 1, true)
    local to = string.find(notice, '\n', from + 1, true)
    if to - from > LARGE_RESULT then
      call('HSET', key, number, sub(notice, 1, from) .. '*' .. sub(notice, to))
      count_notices(from + 2 - to)
    end
  end
end

-- Fills in such a notice, if Redis still has the result that was stored with it.
local function with_result(notice)
  local head, id, at = match(notice, '^(%d (%S+) %S+ (%d+) [^\n]*\n)%*\n')
  if not head then return notice end
  --include tasks/_buckets
  local name, bucket = place_of(id)
  local entry = call('HGET', prefix .. BUCKET .. bucket, name)
  local value = entry and parse_entry(entry) == tonumber(at) and call('GET', prefix .. VALUE .. name .. bucket)
  return value and head .. value .. sub(notice, #head + 2) or notice
end

local reply, count, bytes = {0, 0}, 0, 0
local function field(offset)
  return string.format('%.0f', first + offset)
end

local function give(notice)
  notice = with_result(notice)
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
