-- ARGV: 'status' or 'beat', ids...
-- Reply: whether resources are suspended, then one list each of the ids' records, last runs, next runs, pauses and
--        errors, and of their outcomes and histories (for status) or positions and definitions (for a beat)
--        A beat's lists may end early: definitions can be large.
--include schedules/_keys
local for_beat = ARGV[2] == 'beat'

-- Lua copies and hashes all that it reads, so a beat's lists stop once the definitions make a megabyte.
local last, room = for_beat and 2 or #ARGV, 1024 * 1024
while last < #ARGV and room > 0 do
  last = last + 1
  room = room - call('HSTRLEN', prefix .. ENTRIES, ARGV[last])
end

local function each(command, key)
  return call(command, prefix .. key, unpack(ARGV, 3, last))
end

return {
  call('HEXISTS', prefix .. BEAT_META, 'suspended'),
  each('HMGET', RECORDS),
  each('HMGET', LAST_RUNS),
  each('ZMSCORE', NEXT_RUNS),
  each('SMISMEMBER', PAUSED_SCHEDULES),
  each('HMGET', SCHEDULE_ERRORS),
  each('HMGET', for_beat and POSITIONS or OUTCOMES),
  each('HMGET', for_beat and ENTRIES or HISTORIES),
}
