local function emit(event)
  call('XADD', prefix .. EVENTS, 'MAXLEN', '~', 10000, '*', 'event', event)
end

local function emit_about(type, id, task, queue)
  emit(cjson.encode({type = type, id = id, task = task, queue = queue}))
end
