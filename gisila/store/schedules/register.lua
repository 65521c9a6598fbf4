-- Makes entries in code known, so that they can be listed, paused and triggered.
-- ARGV: forget (1: their last runs are kept elsewhere, so drop their cursors), then for each: id, summary (JSON)
--include schedules/_records
write_despite_maxmemory()
mark_format()
for i = 3, #ARGV, 2 do
  local id = ARGV[i]
  local record = read_record(id) or {}
  local cursor = redefine(id, record, cjson.decode(ARGV[i + 1]), now())
  save_edit(id, record, ARGV[2] == '0' and cursor)
end
