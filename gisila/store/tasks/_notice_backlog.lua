-- How many notices wait for a worker to take them, and the task that has the most.
local function notice_backlog()
  local count, most, leader = 0, 0, nil
  for _, name in ipairs(call('SMEMBERS', prefix .. NOTICE_TASKS)) do
    local length = call('LLEN', prefix .. NOTICES .. name)
    count = count + length
    if length > most then most, leader = length, name end
  end
  return count, leader
end
