-- Payloads are never decoded here. A message starts {"id":"<32 hex digits>","task":"<name>".
local function id_of(message)
  local id = string.match(message, '^{"id":"(%x+)"')
  return id and #id == 32 and id
end

local function task_of(message)
  return string.match(message, '^","task":"([^"]*)"', 40)
end
