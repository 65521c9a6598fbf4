-- ARGV: until, limit
-- Reply: for each schedule that is due by then, earliest first: id, time, task, queue (nil: no route is known)
--include schedules/_records
local suspended = call('HEXISTS', prefix .. BEAT_META, 'suspended') == 1
local due = call('ZRANGEBYSCORE', prefix .. NEXT_RUNS, '-inf', ARGV[2], 'WITHSCORES', 'LIMIT', 0, ARGV[3])
local reply = {}
for i = 1, #due, 2 do
  if not (suspended and scope_of(due[i]) == 'resources') then
    local summary = read_record(due[i]).summary
    local queue = summary.queue or call('HGET', prefix .. ROUTES, summary.task)
    reply[#reply + 1] = {due[i], tonumber(due[i + 1]), summary.task, queue}
  end
end
return reply
