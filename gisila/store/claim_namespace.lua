-- ARGV: claimant, take over (1 or 0)
-- Reply: the owner from now on; 1 if the namespace had none
local owner = call('GET', prefix .. OWNER)
if owner == ARGV[2] or (owner and ARGV[3] == '0') then return {owner, 0} end
write_despite_maxmemory()
mark_format()
call('SET', prefix .. OWNER, ARGV[2])
return {ARGV[2], owner and 0 or 1}
