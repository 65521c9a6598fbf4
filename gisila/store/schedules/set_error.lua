-- Records why the beat cannot evaluate or send a schedule.
-- ARGV: id, the error (empty: there is none any more)
--include schedules/_records
local id, text = ARGV[2], ARGV[3]
if call('HEXISTS', prefix .. RECORDS, id) == 0 then return end
write_despite_maxmemory()
mark_format()
if text == '' then call('HDEL', prefix .. SCHEDULE_ERRORS, id) else call('HSET', prefix .. SCHEDULE_ERRORS, id, text) end
mark_changed(id)
