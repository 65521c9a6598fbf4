local function record_schedule_outcome(schedule, slot, id, state, error)
  call('HSET', prefix .. 'beat:outcomes', schedule, cjson.encode({slot, id, state, error}))
end
