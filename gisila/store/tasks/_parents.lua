-- What Redis remembers of the handlers that send a batch.
--include tasks/_buckets
-- `unchecked` is the debt that they have added without waiting for room, if any.
local function note_parents(origin, runs, unchecked)
  local keeps_results, names = match(origin, '^%S+ (%d) (.*)')
  local parents, is_noted = {}, {}
  for id in string.gmatch(names, '%S+') do parents[#parents + 1] = id end
  for _, id in ipairs(is_tight and unchecked and parents or {}) do
    local _, task = head_of(call('HGET', prefix .. TASKS, id) or '')
    if task then charge(task, unchecked / #parents) end
  end
  if keeps_results == '0' or not parents[1] then return end
  for _, run in ipairs(runs) do
    for i = run.first, run.last, run.width do
      local _, bucket = place_of(ARGV[i])
      if not is_noted[bucket] then
        is_noted[bucket] = true
        call_all('SADD', prefix .. PARENTS .. bucket, parents)
        call('PEXPIRE', prefix .. PARENTS .. bucket, PARENTS_KEPT)
      end
    end
  end
end
