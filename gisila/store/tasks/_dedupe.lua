-- The id of the unfinished task that holds `key`, or nil.
local function dedupe_holder(key)
  local id = call('HGET', prefix .. DEDUPE, key)
  return id and call('SISMEMBER', prefix .. REVOKED, id) == 0 and id or nil
end

local function hold_dedupe(key, id)
  call('HSET', prefix .. DEDUPE, key, id)
end
