-- Payloads are never decoded here. A message starts {"id":"<32 hex digits>","task":"<name>".
local match = string.match

local function id_of(message)
  local id = match(message, '^{"id":"(%x+)"')
  return id and #id == 32 and id
end

local function task_of(message)
  return match(message, '^","task":"([^"]*)"', 40)
end
