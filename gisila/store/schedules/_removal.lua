--include schedules/_records
local REMEMBERED = 600000 -- far longer than a stale list or a deposed operator lasts

local function was_removed(uid, generation)
  return generation <= tonumber(call('GET', prefix .. REMOVED .. uid) or -1)
end

local function remember_removal(uid, generation)
  if not was_removed(uid, generation) then call('SET', prefix .. REMOVED .. uid, generation, 'PX', REMEMBERED) end
end

local function remove_resource(id, record)
  remember_removal(record.uid, record.generation)
  remove_record(id)
  call('HDEL', prefix .. LAST_RUNS, id)
end
