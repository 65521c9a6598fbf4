-- Takes or renews a beat's lock.
-- ARGV: scope, owner, ttl
-- Reply: 1 if the owner holds it
--include schedules/_records
local key = lock_key(ARGV[2])
local holder = call('GET', key)
if holder == ARGV[3] then return call('PEXPIRE', key, ARGV[4]) end
if holder then return 0 end
write_despite_maxmemory()
call('SET', key, ARGV[3], 'NX', 'PX', ARGV[4])
return 1
