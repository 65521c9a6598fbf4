-- What a leading beat asks on every tick.
-- ARGV: scope, the stamp of its last call (empty: none), the tasks that wait for a route (separated by spaces)
-- Reply: now, version, stamp, when the scope was last resumed, edited ids, the tasks that have a route now
--include schedules/_changes
local version = cache_version(ARGV[2])
local meta = call('HMGET', prefix .. BEAT_META, 'stamp', 'resumed')
local edited = ARGV[3] ~= '' and call('ZRANGEBYSCORE', prefix .. EDITED, '(' .. ARGV[3], '+inf') or {}
local routed = {}
for task in string.gmatch(ARGV[4], '%S+') do
  if call('HEXISTS', prefix .. ROUTES, task) == 1 then routed[#routed + 1] = task end
end
return {now(), version, tonumber(meta[1] or 0), tonumber(ARGV[2] == 'resources' and meta[2] or 0), edited, routed}
