local function emit(event)
  if is_tight then return end -- tasks come first
  -- A caller with a clock of its own is a test, which must see every event.
  call('XADD', prefix .. EVENTS, 'MAXLEN', '~', ARGV[1] == '' and 10000 or 10000000, '*', 'event', event)
end

local function emit_about(type, id, task, queue, detail)
  emit(cjson.encode({type = type, id = id, task = task, queue = queue, detail = detail}))
end
