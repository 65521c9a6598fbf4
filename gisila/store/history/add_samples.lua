-- A row is '<time> <peak backlog> <longest wait> <state>'. It stands for one step of time, and holds until the next.
-- The state is '<backlog> <waiting since> <totals>'. A queue whose state has not changed gets no row.
-- ARGV: time, resolutions (JSON list of [step, rows]), then for each queue: name, backlog, wait, state
--include history/_keys
local time = tonumber(ARGV[2])

local function add(key, step, rows, backlog, wait, state)
  local last, peak, longest, last_state = string.match(call('LINDEX', key, -1) or '', '^(%d+) (%d+) (%d+) (.*)')
  if last and (last_state == state or tonumber(last) > time) then return end
  if not last then -- the totals that the first step's rates count from
    call('RPUSH', key, string.format('%.0f 0 0 0 0 %s', time - step, string.match(state, '^%d+ %d+ (.*)')))
  end
  if last and math.floor(last / step) == math.floor(time / step) then
    peak, longest = math.max(peak, backlog), math.max(longest, wait)
    call('LSET', key, -1, string.format('%.0f %.0f %.0f %s', time, peak, longest, state))
  else
    call('RPUSH', key, string.format('%.0f %.0f %.0f %s', time, backlog, wait, state))
    call('LTRIM', key, -rows, -1)
  end
  call('PEXPIRE', key, 25 * 3600 * 1000)
end

for _, resolution in ipairs(cjson.decode(ARGV[3])) do
  for i = 4, #ARGV, 4 do
    local key = prefix .. SAMPLES .. string.format('%.0f|', resolution[1]) .. ARGV[i]
    add(key, resolution[1], resolution[2], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]), ARGV[i + 3])
  end
end
