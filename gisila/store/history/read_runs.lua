-- ARGV: 'id' and an id; or 'newest', a task (empty: any), count
-- Reply: records, newest first; nil for one that is gone
--include history/_keys
local ids = {ARGV[3]}
if ARGV[2] == 'newest' then
  ids = call('ZREVRANGE', prefix .. (ARGV[3] == '' and RUNS or RUNS_OF .. ARGV[3]), 0, ARGV[4] - 1)
end
for i, id in ipairs(ids) do ids[i] = call('GET', prefix .. RUN .. id) end
return ids
