-- Lua copies and hashes all that it touches. So a large message's body lies still in a hash, and a ticket goes
-- through the queue in its place: {"id":"<id>","task":"<name>"...<ending>. large.lua and large.py read tickets.
--include tasks/_message
local LARGE_BYTES = 8192

-- What goes into the queue for the message `body .. ending`: that message, or its ticket.
local function queued_form(queue, body, ending)
  local task = #body > LARGE_BYTES and id_of(body) and task_of(body)
  if not task then return body .. ending end
  call('HSET', prefix .. LARGE .. queue, id_of(body), body)
  return string.sub(body, 1, 50 + #task) .. '...' .. ending
end
