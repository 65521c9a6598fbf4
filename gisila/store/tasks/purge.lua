-- Revokes a chunk of what waits in a queue, straight from where it waits.
-- ARGV: request, queue, the most to revoke
-- Reply: how many; or -1 if nothing is left
--include _receipt
--include tasks/_ending
--include tasks/_lanes
local PURGED = {type = 'Purged', message = "the task's queue was purged"}
local RESULT_TTL = 60000 -- long enough to tell whoever waits; a purge is often meant to free memory
local MOST_EFFORT = 500
local queue, most = ARGV[3], tonumber(ARGV[4])
local count, effort = 0, 0

local function has_more()
  return count < most and effort < MOST_EFFORT
end

local function purge(id, record)
  local task = load(id, record)
  if task then count, effort = count + 1, effort + end_as_revoked(task, PURGED, RESULT_TTL) + task.apart / 65536 end
end

local function purge_lane(lane)
  while has_more() do
    local ids, records, popped = pop(lane, 1) -- one task may have thousands of steps behind it
    if popped == 0 then break end
    effort = effort + 0.1
    if ids[1] then purge(ids[1], records[1]) end
  end
  drop_if_empty(lane)
end

return once(ARGV[2], function()
  make_room(0)
  while has_more() do
    local id = call('ZPOPMIN', prefix .. DELAYED .. queue)[1]
    if not id then break end
    grow(-DELAY_BYTES)
    purge(id)
  end
  for _, task in ipairs(call('SMEMBERS', prefix .. HOLDS .. queue)) do purge_lane(lane_of(IS_HELD, queue, task)) end
  purge_lane(lane_of(IS_URGENT, queue))
  purge_lane(lane_of(IS_READY, queue))
  return effort > 0 and count or -1
end)
