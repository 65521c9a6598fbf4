-- While memory is tight, tasks that would make it worse go into their held lanes, so that the others can free it.
-- Gives task -> 'last' if it may start when nothing else can, or 'held' if it may not.
local function throttled_tasks(claim, any_urgent)
  local LEAST_GROWTH = 16384
  local throttled = {}
  for _, task in ipairs(claim.stuck or {}) do
    if not claim.gates[task] then throttled[task] = 'last' end -- a limit's lane may hold what they wait for
  end
  local flat = owes(2) and call('HGETALL', prefix .. GROWTH) or {}
  for i = 1, #flat, 2 do
    if not string.find(flat[i], '|', 1, true) and tonumber(flat[i + 1]) >= LEAST_GROWTH then
      local repaid_by = tonumber(call('HGET', prefix .. GROWTH, 'until|' .. flat[i]) or 0)
      throttled[flat[i]] = (any_urgent or spares_results or repaid_by > now()) and 'held' or 'last'
    end
  end
  return next(throttled) and throttled
end
