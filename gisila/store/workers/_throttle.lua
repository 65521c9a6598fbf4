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
    local task = flat[i]
    if not string.find(task, '|', 1, true) and tonumber(flat[i + 1]) >= LEAST_GROWTH then
      local repaid_by, itself = unpack(call('HMGET', prefix .. GROWTH, 'until|' .. task, 'itself|' .. task))
      local is_repayment_pending = any_urgent or spares_results or tonumber(repaid_by or 0) > now()
      -- A group is freed by its last member, and a limit's lane may hold the very steps that make up the debt.
      local is_past_ceiling = owes(4) and not itself and not claim.gates[task]
      throttled[task] = (is_repayment_pending or is_past_ceiling) and 'held' or 'last'
    end
  end
  return next(throttled) and throttled
end
