-- ARGV: step, how many rows, queues...
-- Reply: each queue's newest rows
--include history/_keys
local reply = {}
for i = 4, #ARGV do reply[i - 3] = call('LRANGE', prefix .. SAMPLES .. ARGV[2] .. '|' .. ARGV[i], -ARGV[3], -1) end
return reply
