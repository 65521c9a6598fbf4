-- Wakes one waiter, unless a `reason` is given and that key is gone.
-- A bell carries no work, so a lost ring costs only the rest of a wait.
local function ring(name, reason)
  local key = prefix .. BELL .. name
  if call('EXISTS', key) == 0 and (not reason or call('EXISTS', reason) == 1) then
    call('RPUSH', key, 1)
    call('PEXPIRE', key, 10000)
  end
end
