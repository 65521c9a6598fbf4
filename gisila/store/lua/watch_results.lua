-- Has an inbox told when these tasks finish, and collects what it was told. A watch lapses unless it is repeated.
-- ARGV: inbox, lifetime of the watch, ids...
-- Reply: id, result, id, result...
--include bell
local inbox, lifetime = ARGV[2], ARGV[3]
local reply = {}
local function collect(id)
  local result = call('GET', prefix .. RESULT .. id)
  if result then
    reply[#reply + 1] = id
    reply[#reply + 1] = result
  end
  return result
end

write_despite_maxmemory()
for _, id in ipairs(call('LPOP', prefix .. INBOX .. inbox, 1000) or {}) do collect(id) end
if call('EXISTS', prefix .. INBOX .. inbox) == 1 then ring('inbox:' .. inbox) end

local watches = false
for i = 4, #ARGV do
  if not collect(ARGV[i]) then
    local key = prefix .. WAITERS .. ARGV[i]
    local inboxes = call('GET', key) or ''
    if not string.find(inboxes, inbox, 1, true) then inboxes = inboxes .. ' ' .. inbox end
    call('SET', key, inboxes, 'PX', lifetime)
    watches = true
  end
end
if watches then call('SET', prefix .. WAITING, 1, 'PX', lifetime) end
return reply
