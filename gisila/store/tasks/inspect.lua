-- ARGV: id, whether to give the record whole (1, or 0 for its header alone)
-- Reply: the id that it leads to, the record, the worker that has claimed it, the Result; nil for each that it lacks
--include tasks/_outcome
local id, record = resolve(ARGV[2])
if not record then return {id, false, false, read_result(id) or false} end
return {
  id,
  ARGV[3] == '1' and whole(id, record) or match(record, '^[^\n]*\n'),
  call('HGET', prefix .. RUNNING, id),
  is_failed(head_of(record)) and failure_of(record),
}
