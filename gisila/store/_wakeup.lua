-- Wakes one waiter, unless a `reason` is given and that key is gone.
-- A wakeup carries no work, so a lost one costs only the rest of a wait.
local function wake(name, reason)
  local key = prefix .. WAKEUP .. name
  if call('EXISTS', key) == 0 and (not reason or call('EXISTS', reason) == 1) then
    call('RPUSH', key, 1)
    call('PEXPIRE', key, 10000)
  end
end
