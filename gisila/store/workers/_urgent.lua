-- Of urgent tasks, slots that were lent while handlers wait for room take only those deeper than the handlers.
local function take_urgent(claim, queues)
  --include tasks/_admit
  for _, queue in ipairs(queues) do
    if call('SISMEMBER', prefix .. URGENT_QUEUES, queue) == 1 then
      local lane = lane_of(IS_URGENT, queue)
      claim.want = claim.want - take_held(claim, queue, claim.want)
      claim.want = claim.want - take(claim, lane, claim.want)
      while claim.lent > 0 and claim.effort < MOST_EFFORT do
        local depth = depth_on_top(queue)
        if not depth or math.max(depth, 1) <= claim.depth then break end
        claim.lent = claim.lent - take(claim, lane, 1)
      end
      if not drop_if_empty(lane) then wake('queue:' .. queue) end
    end
  end
end
