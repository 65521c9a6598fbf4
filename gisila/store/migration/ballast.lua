-- Takes room for a moment, unless Redis is full. It expires, in case the caller dies.
-- ARGV: id, how many blocks of 4,000 bytes to add (0: remove them all)
-- Reply: how many blocks there are
--include migration/_keys
local key, block, count = prefix .. BALLAST .. ARGV[2], string.rep('x', 4000), 0
if ARGV[3] == '0' then return call('DEL', key) end
for _ = 1, tonumber(ARGV[3]) do count = call('RPUSH', key, block) end
call('PEXPIRE', key, 2000)
return count
