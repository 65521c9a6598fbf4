-- Deals with a portion of the keys that no index lists: converts results, notes open groups, and removes the rest.
-- ARGV: cursor, may evict (1 or 0), is the last sweep (1 or 0)
-- Reply: the next cursor (empty at the end), how many results and groups it found, about how many bytes that added,
--        how many results are converted by now
--include migration/_keys
--include tasks/_results
if stored_format ~= MIGRATING then return {'', 0, 0, 0} end
local DAY, MOST_BYTES = 86400000, 1024 * 1024
local ADDED_IF_APART, ADDED_IF_IN_BUCKET = 60, -100
local PASSING = {['bell:'] = true, ['duplicate:'] = true, [WAITERS] = true, [INBOX] = true}
local SPENT = {[OLD_JOIN] = true, ['sequel:'] = true, [OLD_LARGE] = true, [OLD_PARKED] = true}
if ARGV[3] == '1' then make_room(0) else write_despite_maxmemory() end

-- The JSON that results can share, and the rest. Tasks are revoked for a few reasons, but fail for any number.
local function split(text)
  if string.find(text, '^{"state":"revoked",') then return string.sub(text, 1, -2) .. ',"value":', 'null' end
  local start = string.match(text, '^{"state":"%a+","task":"[^"]*","%a+":') or string.match(text, '^{"state":"%a+","error":')
  return start, start and string.sub(text, #start + 1, -2)
end

-- Format 1 knows only when a result expires. Results share their ttl, so it is taken to be 1, 2, 4... days.
local function convert_result(key, text)
  local left, ttl = call('PTTL', key), DAY
  local start, value = split(text)
  call('DEL', key)
  grow(-#text - 100)
  if left == -1 then left = DAY end
  if not start or left <= 0 then return 0 end
  while ttl < left do ttl = 2 * ttl end
  store_results(start, ttl, {string.sub(key, #prefix + #OLD_RESULT + 1), value}, 1, 1, real_now() + left - ttl)
  return #value > LONGEST_IN_BUCKET and ADDED_IF_APART or ADDED_IF_IN_BUCKET
end

local cursor, keys = unpack(call('SCAN', ARGV[2], 'MATCH', prefix .. '*', 'COUNT', 200))
local results, groups, added, bytes = 0, 0, 0, 0
if cursor == '0' then cursor = '' end
for _, key in ipairs(keys) do
  if bytes > MOST_BYTES then
    cursor = ARGV[2]
    break
  end
  local kind, id = string.match(key, '^(%a+:)(.*)', #prefix + 1)
  local text = kind == OLD_RESULT and call('GET', key)
  if text then
    results, bytes, added = results + 1, bytes + #text, added + convert_result(key, text)
  elseif PASSING[kind] or (SPENT[kind] and ARGV[4] == '1') then
    call('UNLINK', key)
  elseif kind == OLD_JOIN and call('HEXISTS', key, 'body') == 1 then
    groups = groups + call('ZADD', prefix .. OPEN_GROUPS, 0, id)
  end
end
call('DEL', prefix .. WAITING)
return {cursor, results + groups, added, call('HINCRBY', prefix .. MIGRATION, 'results', results)}
