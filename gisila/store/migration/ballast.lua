-- Takes room for a moment, unless Redis is full. It expires, in case the caller dies.
-- ARGV: how many blocks of 4,000 bytes to add (0: remove them all)
-- Reply: how many blocks there are
--include migration/_keys
local key, block, count = prefix .. BALLAST, string.rep('x', 4000), 0
if ARGV[2] == '0' or stored_format ~= OLD_FORMAT then
  call('DEL', key)
  return 0
end
for _ = 1, tonumber(ARGV[2]) do count = call('RPUSH', key, block) end
call('PEXPIRE', key, 2000)
return count
