-- Stops a worker from claiming, for a time. Zero takes it back.
-- ARGV: worker, milliseconds
-- Reply: how many tasks it holds, or nil if it is gone
--include _wakeup
--include workers/_workers
local worker = ARGV[2]
if call('EXISTS', prefix .. WORKER .. worker) == 0 then return end
write_despite_maxmemory()
call('HSET', prefix .. WORKER .. worker, 'retired', now() + ARGV[3])
wake('worker:' .. worker)
return count_claimed(worker)
