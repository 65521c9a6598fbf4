-- ARGV: request, the task's name if its call has yet to be sent (or else empty), terminate (1 or 0), ids...
-- Reply: how many were unfinished
--include _receipt
--include tasks/_revoke
return once(ARGV[2], function()
  make_room(0)
  mark_format()
  local unfinished = 0
  for i = 5, #ARGV do
    if revoke(ARGV[i], ARGV[4] == '1') then
      unfinished = unfinished + 1
    elseif ARGV[3] ~= '' and call('HEXISTS', prefix .. TASKS, ARGV[i]) == 0 then
      end_unclaimed({id = ARGV[i], header = {task = ARGV[3], q = ''}})
      unfinished = unfinished + 1
    end
  end
  return unfinished
end)
