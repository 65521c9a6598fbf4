-- Asks, without sending the batch again, whether a handler's batch would be taken now.
-- ARGV: depth, then for each run of messages: queue, task, is delayed (1 or 0)
-- Reply: 1 if so
--include tasks/_admit
--include tasks/_push
make_room(0)
for i = 3, #ARGV, 3 do
  local queue = ARGV[i] ~= '' and ARGV[i] or route_of(ARGV[i + 1]) or 'default'
  if not admits(tonumber(ARGV[2]), queue, ARGV[i + 2] == '1') then return 0 end
end
wake('room:' .. ARGV[2]) -- another handler may be waiting too
return 1
