-- A workflow that is too large for one script is stored in batches, with every step waiting. One write then decides
-- whether it starts or is dropped, and anyone may carry that out, a chunk at a time.
--include history/_events
--include tasks/_workflows
-- Gives whether there is more to do.
local function resolve_staged(workflow, decision, depth, emits)
  local key = prefix .. STAGED .. workflow
  for _, id in ipairs(call('LPOP', key, 1000) or {}) do
    local task = load(id)
    if task and decision == 'drop' then
      if task.header.fork then call('UNLINK', prefix .. MEMBERS .. task.header.fork) end
      remove(task)
    elseif task and task.header.s == IS_WAITING and not task.header.after then
      start(task, nil, nil, is_tight and depth, depth and math.max(depth, 0) + 1)
      if emits then emit_about('task_sent', id, task.header.task, task.header.q) end
    end
  end
  if call('EXISTS', key) == 1 then
    call('HSET', prefix .. STAGING, workflow, decision)
    return true
  end
  call('HDEL', prefix .. STAGING, workflow)
  call('SET', prefix .. RECEIPT .. workflow, decision, 'PX', 3600000)
  return false
end
