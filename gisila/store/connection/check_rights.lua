-- Fails, naming them, if the user may not run some of these commands.
-- Each is tried on the key that never exists: Redis 6 has no `acl_check_cmd`, and using it here took Valkey 9.1 down.
-- ARGV: commands...
local scratch = KEYS[2]

local function is_denied(command)
  local arguments = {}
  for count = 1, 6 do
    local reply = redis.pcall(command, unpack(arguments))
    local problem = type(reply) == 'table' and reply.err or ''
    if not string.find(problem, 'number of arg') then
      return string.find(problem, "can't run") or string.find(problem, 'no permissions')
    end
    arguments[count] = scratch
  end
end

if is_denied('DEL') then return redis.error_reply('GISILA_RIGHTS it needs +del') end
local missing = {}
for i = 2, #ARGV do
  if is_denied(ARGV[i]) then missing[#missing + 1] = '+' .. string.lower(ARGV[i]) end
  call('DEL', scratch)
end
if #missing > 0 then return redis.error_reply('GISILA_RIGHTS it needs ' .. table.concat(missing, ' ')) end
