-- ARGV: how many ready messages, how many delayed ones, the most bytes of each,
--       whether to open large ones (1, or 0 to give their tickets), queues...
-- Reply: for each queue, its next ready and its next delayed messages, each as: start, length, end
--include tasks/_browse
--include tasks/_large
local function add(list, queue, queued)
  local message = ARGV[5] == '1' and whole(queue, queued) or queued
  budget = budget - #message
  list[#list + 1] = {string.sub(message, 1, ARGV[4]), #message, string.sub(message, -48)}
end

local reply = {}
for i = 6, #ARGV do
  local queue, ready, delayed = ARGV[i], {}, {}
  browse_ready(queue, 0, 1, ARGV[2], function(message) add(ready, queue, message) end)
  for _, id in ipairs(call('ZRANGE', prefix .. DELAYED .. queue, 0, ARGV[3] - 1)) do
    local message = budget > 0 and call('HGET', prefix .. PARKED .. queue, id)
    if message then add(delayed, queue, message) end
  end
  reply[#reply + 1] = {ready, delayed}
end
return reply
