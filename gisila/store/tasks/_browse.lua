-- Visits the messages at one end of a ready list until `visit` gives true. Redis copies each one, hence the budget.
local budget = 8 * 1024 * 1024

local function browse_ready(queue, first, step, count, visit)
  for index = first, first + step * (count - 1), step do
    local message = budget > 0 and call('LINDEX', prefix .. READY .. queue, index)
    if not message then return end
    budget = budget - #message - 2048
    if visit(message) then return message end
  end
end
