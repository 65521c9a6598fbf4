--include schedules/_stamp
-- Differs after Redis has lost the namespace.
local function current_epoch()
  local epoch = call('HGET', prefix .. BEAT_META, 'epoch')
  if epoch then return epoch end
  write_despite_maxmemory()
  mark_format()
  epoch = table.concat(call('TIME'), '.')
  call('HSET', prefix .. BEAT_META, 'epoch', epoch)
  return epoch
end

-- What a beat knows of its schedules holds for one era.
local function current_era(scope)
  return current_epoch() .. ' ' .. (scope == 'resources' and call('HGET', prefix .. BEAT_META, 'toggled') or '')
end
