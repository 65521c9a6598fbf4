-- ARGV: scope, owner
--include schedules/_records
if call('GET', lock_key(ARGV[2])) == ARGV[3] then call('DEL', lock_key(ARGV[2])) end
