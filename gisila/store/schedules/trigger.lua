-- Asks the beat for one run, now.
-- ARGV: id, task id, how many may be waiting
-- Reply: 'accepted', 'unknown' or 'full'
--include schedules/_records
--include tasks/_budget
local id, receipt = ARGV[2], prefix .. TRIGGERED .. ARGV[3]
if call('EXISTS', receipt) == 1 then return 'accepted' end
local record = read_record(id)
if not record then return 'unknown' end
if #(record.pending or {}) >= tonumber(ARGV[4]) then return 'full' end
if not make_room(0) and is_tight then return refusal() end
call('SET', receipt, 1, 'PX', 600000)
add_trigger(record, ARGV[3])
save_edit(id, record, cursor_of(id))
return 'accepted'
