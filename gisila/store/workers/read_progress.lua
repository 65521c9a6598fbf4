-- ARGV: id
-- Reply: the Progress (JSON) of its present run, or nil. progress.py writes the lines.
--include tasks/_outcome
local id, record = resolve(ARGV[2])
local worker = record and call('HGET', prefix .. RUNNING, id)
local lines = worker and call('HGET', prefix .. WORKER .. worker, 'progress')
if not lines then return end
local header = header_of(record)
local start = string.format('\n%s %d %d ', id, header.retries or 0, header.deliveries or 1)
local _, last = string.find(lines, start, 1, true)
return last and match(lines, '[^\n]*', last + 1)
