-- Ready lists have no index, so this looks only at both ends of each.
-- ARGV: id, how many at each end
-- Reply: queue, message; or nil
--include tasks/_browse
--include tasks/_large
--include tasks/_message
local function is_wanted(message)
  return id_of(message) == ARGV[2]
end

for _, queue in ipairs(call('SMEMBERS', prefix .. QUEUES)) do
  local message = browse_ready(queue, -1, -1, ARGV[3], is_wanted) or browse_ready(queue, 0, 1, ARGV[3], is_wanted)
  if message then return {queue, whole(queue, message)} end
end
