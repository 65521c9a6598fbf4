-- ARGV: id, and a time to store it
-- Reply: the stored time
--include schedules/_keys
if ARGV[3] then
  call('HSET', prefix .. LAST_RUNS, ARGV[2], ARGV[3])
  mark_format()
end
return call('HGET', prefix .. LAST_RUNS, ARGV[2])
