-- Tells which tasks a queue holds, from a few evenly spaced records, and how long each has run so far.
-- ARGV: queue, horizon (milliseconds), further tasks to report on...
-- Reply: for the ready, the due and the soon due: (how many, tasks of the sample); then (task, runs, microseconds)...
--include tasks/_lanes
local SAMPLE_SIZE = 9
local queue, delayed = ARGV[2], prefix .. DELAYED .. ARGV[2]
local tasks = {}
for i = 4, #ARGV do tasks[ARGV[i]] = true end

local function sample(first, size, record_of)
  local found, count = {}, math.min(size, SAMPLE_SIZE)
  for i = 1, count do
    local _, task = head_of(record_of(first + math.floor((i - 0.5) * size / count)) or '')
    if task then found[#found + 1], tasks[task] = task, true end
  end
  if size > 0 and not found[1] then found[1] = '' end
  return {size, found}
end

local ready, urgent = lane_of(IS_READY, queue), lane_of(IS_URGENT, queue)
local ready_count, urgent_count = length_of(ready), length_of(urgent)
local function ready_at(index)
  if index < urgent_count then return record_at(urgent, index) end
  return record_at(ready, math.floor((index - urgent_count) * call('LLEN', prefix .. ready.name) / ready_count))
end

local function delayed_at(rank)
  return call('HGET', prefix .. TASKS, call('ZRANGE', delayed, rank, rank)[1])
end

local due = call('ZCOUNT', delayed, '-inf', now())
local reply = {
  sample(0, ready_count + urgent_count, ready_at),
  sample(0, due, delayed_at),
  sample(due, call('ZCOUNT', delayed, now() + 1, now() + ARGV[3]), delayed_at),
}
for task in pairs(tasks) do
  local totals = call('HMGET', prefix .. STATS .. queue, 'runs|' .. task, 'run_microseconds|' .. task)
  if totals[1] then reply[#reply + 1] = {task, totals[1], totals[2] or 0} end
end
return reply
