--include tasks/_dedupe
--include history/_events
--include tasks/_joins
-- Enqueues a run of messages with `extras`: dedupe (id -> key) and events. Notes duplicates in `holders`.
local function push_with_extras(extras, holders, queue, task, bodies, due)
  local fresh = {}
  for _, body in ipairs(bodies) do
    local id = string.sub(body, 8, 39)
    local key = extras.dedupe and extras.dedupe[id]
    holders[id] = key and dedupe_holder(key)
    if not holders[id] then
      if key then hold_dedupe(key, id) end
      fresh[#fresh + 1] = body
    end
  end
  if fresh[1] then queue = push_routed(queue, task, fresh, due) end
  if extras.events then
    for _, body in ipairs(fresh) do emit_about('task_sent', string.sub(body, 8, 39), task, queue) end
  end
end
