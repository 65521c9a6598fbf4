-- Reading the tickets of large messages, and putting those back.
--include _wakeup
--include tasks/_ticket
-- Nil for anything but a ticket.
local function ticket_ending(message)
  return match(message, '^","task":"[^"]*"%.%.%.(.*)', 40)
end

-- As `queued_form`, for a message that already has its stamps.
local function requeued_form(queue, message)
  if ticket_ending(message) then return message end
  call('HDEL', prefix .. LARGE .. queue, id_of(message) or '') -- an earlier version may have been large
  local ending = match(string.sub(message, -48), ',"at":%d+[,"due:%d]*}$') or ''
  return queued_form(queue, string.sub(message, 1, -1 - #ending), ending)
end

-- The message, given either itself or its ticket.
local function whole(queue, message)
  local ending = ticket_ending(message)
  local body = ending and call('HGET', prefix .. LARGE .. queue, string.sub(message, 8, 39))
  return body and body .. ending or message
end

local function push_to_head(queue, message)
  call('LPUSH', prefix .. READY .. queue, requeued_form(queue, message))
  ring('queue:' .. queue)
end
