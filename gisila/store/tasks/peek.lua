-- Tells which tasks a queue holds, from a few evenly spaced messages, and how long each has run so far.
-- ARGV: queue, horizon (milliseconds), further tasks to report on...
-- Reply: for the ready, the due and the soon due: (how many, tasks of the sample); then (task, runs, microseconds)...
--include tasks/_message
local SAMPLES = 9
local queue, delayed = ARGV[2], prefix .. DELAYED .. ARGV[2]
local tasks = {}
for i = 4, #ARGV do tasks[ARGV[i]] = true end

local function sample(first, size, message_at)
  local found, count = {}, math.min(size, SAMPLES)
  for i = 1, count do
    found[i] = task_of(message_at(first + math.floor((i - 0.5) * size / count)) or '') or ''
    tasks[found[i]] = true
  end
  return {size, found}
end

local function ready_at(index)
  return call('LINDEX', prefix .. READY .. queue, index)
end

local function delayed_at(rank)
  return call('HGET', prefix .. PARKED .. queue, call('ZRANGE', delayed, rank, rank)[1])
end

local due = call('ZCOUNT', delayed, '-inf', now())
local reply = {
  sample(0, call('LLEN', prefix .. READY .. queue), ready_at),
  sample(0, due, delayed_at),
  sample(due, call('ZCOUNT', delayed, now() + 1, now() + ARGV[3]), delayed_at),
}
for task in pairs(tasks) do
  local totals = call('HMGET', prefix .. STATS .. queue, 'runs|' .. task, 'run_microseconds|' .. task)
  if totals[1] then reply[#reply + 1] = {task, totals[1], totals[2] or 0} end
end
return reply
