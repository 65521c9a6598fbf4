-- ARGV: ids...
-- Reply: how many had not finished
--include tasks/_revoke
write_despite_maxmemory()
mark_format()
local unfinished = 0
for i = 2, #ARGV do
  if revoke(ARGV[i]) then unfinished = unfinished + 1 end
end
return unfinished
