-- Reads events, recent runs or samples.
-- ARGV: the name of a query below, then that query's arguments
--include history/_keys
local queries = {}

-- Reply: the newest entry of the event stream, if it has one
function queries.newest_event()
  return call('XREVRANGE', prefix .. EVENTS, '+', '-', 'COUNT', 1)
end

-- Reply: the entries of the event stream after `position`
function queries.events(position)
  return call('XRANGE', prefix .. EVENTS, '(' .. position, '+', 'COUNT', 1000)
end

-- Reply: the run's record, or nil if it is gone
function queries.run(id)
  return call('GET', prefix .. RUN .. id)
end

-- Reply: the records of that task, or of all tasks if it is empty, newest first; nil for one that is gone
function queries.runs(task, count)
  local runs = call('ZREVRANGE', prefix .. (task == '' and RUNS or RUNS_OF .. task), 0, count - 1)
  for i, id in ipairs(runs) do runs[i] = queries.run(id) end
  return runs
end

-- Reply: the newest rows of each queue that follows `count`
function queries.samples(step, count, ...)
  local reply = {}
  for i, queue in ipairs({...}) do reply[i] = call('LRANGE', prefix .. SAMPLES .. step .. '|' .. queue, -count, -1) end
  return reply
end

return queries[ARGV[2]](unpack(ARGV, 3))
