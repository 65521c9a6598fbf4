-- ARGV: id, uid, generation
-- Reply: 1 if that resource was mirrored
--include schedules/_records
local id, uid, generation = ARGV[2], ARGV[3], tonumber(ARGV[4])
local record = read_record(id)
write_despite_maxmemory()
remember_removal(uid, generation)
if not record or record.uid ~= uid or record.generation > generation then return 0 end
remove_resource(id, record)
return 1
