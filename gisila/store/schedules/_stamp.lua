--include schedules/_keys
local stamp

-- Orders changes. It follows the real clock, so it goes on rising after Redis has lost its last writes.
local function take_stamp()
  if not stamp then
    local time = call('TIME')
    local last = tonumber(call('HGET', prefix .. BEAT_META, 'stamp') or 0)
    stamp = string.format('%.0f', math.max(last + 1, time[1] * 1000 + math.floor(time[2] / 1000)))
    call('HSET', prefix .. BEAT_META, 'stamp', stamp)
  end
  return stamp
end

local function mark_changed(id)
  call('ZADD', prefix .. CHANGED, take_stamp(), id)
end
