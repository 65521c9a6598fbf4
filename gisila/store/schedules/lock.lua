-- Takes, renews or releases a beat's lock.
-- ARGV: scope, owner, ttl (0 releases the lock)
-- Reply: 1 if the owner holds the lock now
--include schedules/_records
local key, owner, ttl = lock_key(ARGV[2]), ARGV[3], ARGV[4]
local holder = call('GET', key)
if ttl == '0' then
  if holder == owner then call('DEL', key) end
  return 0
end
if holder == owner then return call('PEXPIRE', key, ttl) end
if holder then return 0 end
write_despite_maxmemory()
call('SET', key, owner, 'NX', 'PX', ttl)
return 1
