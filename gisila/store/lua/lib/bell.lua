-- Wakes one waiter. A bell carries no work, so a lost ring costs only the rest of a wait.
local function ring(name)
  local key = prefix .. BELL .. name
  if call('EXISTS', key) == 0 then
    call('RPUSH', key, 1)
    call('PEXPIRE', key, 10000)
  end
end
