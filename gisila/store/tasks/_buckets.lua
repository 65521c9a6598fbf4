-- A key costs about 150 bytes, so results share small hashes, called buckets. ids.py makes ids whose end names one.
-- Other ids are spread over 4,096 buckets by their digest. A result's name is its field and then its bucket.
-- An entry is: when it was stored (11 hex digits), its kind's number, and then nothing for null, ' ' and the value,
-- or '*' and the length of a value that has a key of its own.
-- A kind is: the ttl, a space, and the JSON of a Result up to where the value goes. Results follow the real clock.
local FIELD_LENGTHS = {e5 = 16, e6 = 20}
local LARGE_VALUE = 8192 -- these are listed, since a sample of buckets would miss a few that take most of the room
local PARENTS_KEPT = 60000

local function place_of(id)
  local length = #id == 32 and FIELD_LENGTHS[string.sub(id, 31)]
  if length then return string.sub(id, 1, length), string.sub(id, length + 1) end
  local digest = redis.sha1hex(id)
  return string.sub(digest, 1, 16), string.sub(digest, 17, 19)
end

-- The buckets of other ids are always in use, so a mark that was left in one would never expire.
local function waiters_key(field, bucket)
  return prefix .. WAITERS .. (#bucket == 3 and field .. bucket or bucket)
end

local kinds = {}
-- Gives: stored at, has expired, the kind's JSON, the value, and the length of a value that is apart.
local function parse_entry(entry)
  local number, mark, value = string.match(entry, '^(%d+)(.?)(.*)', 12)
  kinds[number] = kinds[number] or {string.match(call('HGET', prefix .. KINDS, number) or '0 ', '^(%d+) (.*)')}
  local stored_at = tonumber(string.sub(entry, 1, 11), 16)
  local has_expired = stored_at + kinds[number][1] <= real_now()
  return stored_at, has_expired, kinds[number][2], mark == ' ' and value or 'null', mark == '*' and tonumber(value)
end

local function bytes_of_entry(entry, apart)
  return #entry + 24 + (apart and apart + 130 or 0)
end

local function store_value(name, value, lifetime)
  call('SET', prefix .. VALUE .. name, value, 'PX', lifetime)
  if #value <= LARGE_VALUE then return end
  local key = prefix .. LARGE_VALUES
  for _, gone in ipairs(call('ZRANGEBYSCORE', key, 0, real_now(), 'LIMIT', 0, 3)) do call('ZREM', key, gone) end
  call('ZADD', key, real_now() + lifetime, name .. ' ' .. #value)
  if call('PTTL', key) < lifetime then call('PEXPIRE', key, lifetime) end
end

local function drop_value(name)
  local bytes = call('STRLEN', prefix .. VALUE .. name)
  if bytes > LARGE_VALUE then call('ZREM', prefix .. LARGE_VALUES, name .. ' ' .. string.format('%.0f', bytes)) end
  call('DEL', prefix .. VALUE .. name)
end
