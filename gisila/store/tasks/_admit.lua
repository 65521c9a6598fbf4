-- Whether a handler may send while memory is tight. Its tasks go to the urgent lane, which is a stack, so the work
-- is done depth first and the debt stays small however many tasks each one sends.
--include tasks/_budget
local function depth_on_top(queue)
  local id = call('LINDEX', prefix .. URGENT .. queue, 0)
  local record = id and call('HGET', prefix .. TASKS, id)
  return record and tonumber(string.match(record, '^[^\n]-"depth":(%d+)') or 0)
end

-- A hook may have to send a task before its notice can go, so no sender waits for the room that notices take.
-- A long backlog of them has a ceiling, or a hook that answers each outcome with several tasks would fill any Redis.
local function owes_besides_notices(allowances)
  local MOST_EXCUSED, LONG_BACKLOG = 32, 250
  local excused = math.max(0, tonumber(call('HGET', prefix .. BUDGET, 'notices') or 0)) / allowance()
  --include tasks/_notice_backlog
  if excused > MOST_EXCUSED and notice_backlog() > LONG_BACKLOG then excused = MOST_EXCUSED end
  return owes(allowances + excused)
end

-- `depth` is that of the handler's own task, or 0 for a hook. A negative one is a sender that cannot wait.
local function admits(depth, queue, is_delayed)
  -- Each level of a tree has a share of its own, or those above would leave it one call for each round trip.
  if depth < 0 or not owes(is_delayed and 0.5 or 3 - 2 / 1.5 ^ depth) then return true end
  if is_delayed then return not owes_besides_notices(0.5) end
  return not owes_besides_notices(3) and (depth_on_top(queue) or 0) <= depth
end
