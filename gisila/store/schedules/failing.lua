-- ARGV: cursor
-- Reply: the next cursor, and ids of schedules whose last run failed
--include schedules/_keys
local cursor, outcomes = unpack(call('HSCAN', prefix .. OUTCOMES, ARGV[2], 'COUNT', 2000))
local ids = {}
for i = 1, #outcomes, 2 do
  if string.find(outcomes[i + 1], '"state":"failure"', 1, true) then ids[#ids + 1] = outcomes[i] end
end
return {cursor, ids}
