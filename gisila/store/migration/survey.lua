-- Looks at a chunk of the keys that no index lists.
-- ARGV: cursor
-- Reply: the next cursor, the least that its results take, and the keys of groups and of long chains
--include migration/_keys
local KEY_BYTES = 100
local cursor, keys = unpack(call('SCAN', ARGV[2], 'MATCH', prefix .. '*', 'COUNT', 1000))
local bytes, others = 0, {}
for _, key in ipairs(keys) do
  local kind = string.match(key, '^%a+:', #prefix + 1)
  if kind == OLD_RESULT then
    bytes = bytes + KEY_BYTES + call('STRLEN', key)
  elseif kind == OLD_JOIN or kind == OLD_SEQUEL then
    others[#others + 1] = string.sub(key, #prefix + 1)
  end
end
return {cursor, bytes, others}
