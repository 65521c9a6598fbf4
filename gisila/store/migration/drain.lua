-- Keeps format 1's workers from claiming. Once no live one holds a task, shuts all of format 1's processes out.
-- ARGV: for how long to retire workers (0 lets them claim), for how long the caller has been connected,
--       the longest backlog that is known to fit, whether idle workers have had the time to report (1 or 0)
-- Reply: 'locked'; or 'outgrown' and the backlog; or 'running', how many tasks, 1 if anyone waits for a result, and
--        the activities of the workers that run them
--include migration/_sources
--include workers/_workers
if stored_format ~= OLD_FORMAT then return {'locked'} end
write_despite_maxmemory()

local running, activities, any_live = 0, {}, false
local leases = call('ZRANGE', prefix .. LEASES, 0, -1, 'WITHSCORES')
for i = 1, #leases, 2 do
  local key, held = prefix .. WORKER .. leases[i], 0
  local lease, seized, activity = unpack(call('HMGET', key, 'lease', 'seized', 'activity'))
  local is_live = tonumber(leases[i + 1]) > now()
  -- If Redis was away, a worker whose lease ran out has not had its chance to renew.
  if lease and not seized and (is_live or tonumber(ARGV[3]) < tonumber(lease)) then
    any_live = any_live or is_live
    call('HSET', key, 'retired', string.format('%.0f', now() + ARGV[2]))
    for _, queue in ipairs(queues_of(leases[i])) do held = held + call('HLEN', claimed_key(leases[i], queue)) end
  end
  if held > 0 then running, activities[#activities + 1] = running + held, activity or '{}' end
end
if running > 0 or (any_live and ARGV[5] == '0') then
  return {'running', running, call('EXISTS', prefix .. WAITING), activities}
end

local backlog = 0
for _, queue in ipairs(call('SMEMBERS', prefix .. QUEUES)) do
  backlog = backlog + call('LLEN', prefix .. READY .. queue) + call('HLEN', prefix .. OLD_PARKED .. queue)
end
if backlog > tonumber(ARGV[4]) then return {'outgrown', backlog} end

call('SET', KEYS[1], MIGRATING)
begin('set aside')
call('HSET', prefix .. MIGRATION, 'token', '', 'total', backlog + call('ZCARD', prefix .. OLD_DEAD))
call('UNLINK', prefix .. BALLAST)
call('HDEL', prefix .. DEAD_TOTALS, 'bytes')
set_aside(QUEUES)
set_aside(ROUTES)
if set_aside(CATALOGS) then add_source('catalogs', ASIDE .. CATALOGS) end
if set_aside(REVOKED) then add_source('revoked', ASIDE .. REVOKED) end
add_source('groups', OPEN_GROUPS)
add_source('dead', OLD_DEAD)
return {'locked'}
