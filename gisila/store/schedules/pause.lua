-- ARGV: id, paused (1 or 0)
-- Reply: 1 if that changed anything
--include schedules/_records
local id, paused = ARGV[2], ARGV[3] == '1'
write_despite_maxmemory()
mark_format()
if call(paused and 'SADD' or 'SREM', prefix .. PAUSED_SCHEDULES, id) == 0 then return 0 end
local record = read_record(id)
if record then
  if not paused then record.resumed = now() end
  call('ZREM', prefix .. NEXT_RUNS, id) -- the beat works it out again
  save_edit(id, record, cursor_of(id))
end
return 1
