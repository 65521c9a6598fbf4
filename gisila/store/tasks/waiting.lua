-- ARGV: how many ready tasks, how many delayed ones, the most bytes of each,
--       whether to open large ones (1, or 0 to give only their headers), queues...
-- Reply: for each queue, its next ready and its next delayed tasks, each as: id, the start of its record, is it whole
--include tasks/_lanes
local room = 8 * 1024 * 1024 -- Redis copies each one

local function add(list, id, record)
  if not record then return end
  local opened = ARGV[5] == '1' and room > 0 and whole(id, record) or record
  local start = sub(opened, 1, string.find(record, '\n', 1, true) + ARGV[4])
  room = room - #opened - 2048
  list[#list + 1] = {id, start, #start == #opened and not is_large(opened) and 1 or 0}
end

local reply = {}
for i = 6, #ARGV do
  local queue, ready, delayed = ARGV[i], {}, {}
  for _, state in ipairs({IS_URGENT, IS_READY}) do
    local lane = lane_of(state, queue)
    for index = 0, math.min(call('LLEN', prefix .. lane.name), 10 * ARGV[2]) - 1 do
      if #ready >= tonumber(ARGV[2]) then break end
      local record, id = record_at(lane, index)
      add(ready, id, record)
    end
  end
  for _, id in ipairs(call('ZRANGE', prefix .. DELAYED .. queue, 0, ARGV[3] - 1)) do
    add(delayed, id, call('HGET', prefix .. TASKS, id))
  end
  reply[#reply + 1] = {ready, delayed}
end
return reply
