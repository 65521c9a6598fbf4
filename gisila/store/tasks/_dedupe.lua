-- The id of the unfinished task that holds `key`, or nil. The worker releases a message's `dedupe` key.
local function dedupe_holder(key)
  local id = call('HGET', prefix .. DEDUPE, key)
  return id and not call('ZSCORE', prefix .. REVOKED, id) and id or nil
end

local function hold_dedupe(key, id)
  call('HSET', prefix .. DEDUPE, key, id)
end

local function release_dedupe(key, id)
  if call('HGET', prefix .. DEDUPE, key) == id then call('HDEL', prefix .. DEDUPE, key) end
end
