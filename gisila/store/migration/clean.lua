-- Removes a chunk of what format 1 has left and nothing refers to.
-- Reply: 1 if there may be more
--include migration/_keys
if step ~= 'clean' then return 0 end
local SPENT = {[OLD_JOIN] = true, [OLD_SEQUEL] = true, [OLD_LARGE] = true, [OLD_PARKED] = true}
write_despite_maxmemory()
local cursor = call('HGET', prefix .. MIGRATION, 'cursor')
local next_cursor, keys = unpack(call('SCAN', cursor, 'MATCH', prefix .. '*', 'COUNT', 1000))
for _, key in ipairs(keys) do
  if SPENT[string.match(key, '^%a+:', #prefix + 1)] then call('UNLINK', key) end
end
if next_cursor == '0' then begin('finish') else call('HSET', prefix .. MIGRATION, 'cursor', next_cursor) end
return 1
