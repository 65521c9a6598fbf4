-- Deals with a chunk of the keys that no index lists: converts results, notes open groups, and removes signals.
-- A scan misses keys if Redis restarts under it, so scans are repeated until one finds nothing.
-- Reply: how many results are converted by now; or nil if this step is not due
--include migration/_keys
--include tasks/_results
if step ~= 'sweep' then return end
local DAY, MOST_BYTES = 86400000, 1024 * 1024
local KEY_BYTES, SAVED_IN_BUCKET, BUCKET_BYTES, MOST_GROWTH = 100, 150, 300, 256 * 1024
local SIGNALS = {['bell:'] = true, ['duplicate:'] = true, [WAITERS] = true, [INBOX] = true}
local cursor, growth = unpack(call('HMGET', prefix .. MIGRATION, 'cursor', 'growth'))
-- Results shrink, so a full Redis loses none of them here, unless their buckets take more than that saves.
if tonumber(growth or 0) > MOST_GROWTH then make_room(0) else write_despite_maxmemory() end

-- The JSON that results can share, and the rest. Tasks are revoked for a few reasons, but fail for any number.
local function split(text)
  if string.find(text, '^{"state":"revoked",') then return string.sub(text, 1, -2) .. ',"value":', 'null' end
  local start = string.match(text, '^{"state":"%a+","task":"[^"]*","%a+":')
    or string.match(text, '^{"state":"%a+","error":')
  return start, start and string.sub(text, #start + 1, -2)
end

-- Format 1 knows only when a result expires. Results share their ttl, so it is taken to be 1, 2, 4... days.
-- Gives about how many bytes that has saved.
local function convert_result(key, id, text)
  local left, ttl = call('PTTL', key), DAY
  local start, value = split(text)
  call('DEL', key)
  grow(-#text - KEY_BYTES)
  if left == -1 then left = DAY end
  if not start or left <= 0 then return 0 end
  while ttl < left do ttl = 2 * ttl end
  store_results(start, ttl, {id, value}, 1, 1, real_now() + left - ttl)
  return #value > LONGEST_IN_BUCKET and 0 or SAVED_IN_BUCKET
end

local next_cursor, keys = unpack(call('SCAN', cursor, 'MATCH', prefix .. '*', 'COUNT', 200))
local results, groups, saved, bytes, buckets = 0, 0, 0, 0, call('ZCARD', prefix .. BUCKET_AGES)
local is_cut_short = false
for _, key in ipairs(keys) do
  is_cut_short = bytes > MOST_BYTES
  if is_cut_short then break end
  local kind, id = string.match(key, '^(%a+:)(.*)', #prefix + 1)
  local text = kind == OLD_RESULT and call('GET', key)
  if text then
    results, bytes, saved = results + 1, bytes + #text, saved + convert_result(key, id, text)
  elseif SIGNALS[kind] then
    call('UNLINK', key)
  elseif kind == OLD_JOIN and call('HEXISTS', key, 'body') == 1 then
    groups = groups + call('ZADD', prefix .. OPEN_GROUPS, 0, id)
  end
end
call('DEL', prefix .. WAITING)

call('HINCRBY', prefix .. MIGRATION, 'growth', (call('ZCARD', prefix .. BUCKET_AGES) - buckets) * BUCKET_BYTES - saved)
local found = call('HINCRBY', prefix .. MIGRATION, 'found', results + groups)
if not is_cut_short then
  call('HSET', prefix .. MIGRATION, 'cursor', next_cursor)
  if next_cursor == '0' then begin(found > 0 and 'sweep' or 'convert') end
end
return call('HINCRBY', prefix .. MIGRATION, 'results', results)
