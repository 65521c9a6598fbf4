-- Whether a handler may send while memory is tight. Its tasks go to the urgent lane, which is a stack, so the work
-- is done depth first and the debt stays small however many tasks each one sends.
--include tasks/_budget
local function depth_on_top(queue)
  local id = call('LINDEX', prefix .. URGENT .. queue, 0)
  local record = id and call('HGET', prefix .. TASKS, id)
  return record and tonumber(string.match(record, '^[^\n]-"depth":(%d+)') or 0)
end

-- `depth` is that of the handler's own task. A negative one is a sender that cannot wait.
local function admits(depth, queue, is_delayed)
  -- Each level of a tree has a share of its own, or those above would leave it one call for each round trip.
  if depth < 0 or not owes(is_delayed and 0.5 or 3 - 2 / 1.5 ^ depth) then return true end
  return not is_delayed and not owes(3) and (depth_on_top(queue) or 0) <= depth
end
