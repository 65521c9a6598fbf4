-- For a script that is not idempotent by nature: does `act` once for a request's id, and repeats its number.
local function once(request, act)
  local reply = call('GET', prefix .. RECEIPT .. request)
  if reply then return tonumber(reply) end
  reply = act()
  call('SET', prefix .. RECEIPT .. request, reply, 'PX', 600000)
  return reply
end
