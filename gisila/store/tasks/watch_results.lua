-- Has an inbox told when these tasks finish, and collects what it was told. A watch lapses unless it is repeated.
-- ARGV: inbox, lifetime of the watch, ids...
-- Reply: id, result, id, result...; a result that was left out is empty
--include _wakeup
local inbox, lifetime = ARGV[2], ARGV[3]
local reply, room, sizes = {}, 4 * 1024 * 1024, {}

-- Says whether the task has finished. So that Redis stays responsive, large results past the room are left out.
local function collect(id)
  if not sizes[id] then
    sizes[id] = call('STRLEN', prefix .. RESULT .. id)
    if sizes[id] > 0 then
      reply[#reply + 1] = id
      reply[#reply + 1] = (room > 0 or sizes[id] <= 4096) and call('GET', prefix .. RESULT .. id) or ''
      room = room - sizes[id]
    end
  end
  return sizes[id] > 0
end

write_despite_maxmemory()
for _, id in ipairs(call('LPOP', prefix .. INBOX .. inbox, 1000) or {}) do collect(id) end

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
ring('inbox:' .. inbox, prefix .. INBOX .. inbox)
return reply
