-- For each step whose schedule is still where the beat saw it: enqueues its runs and advances, as one change.
-- ARGV: scope, lock owner (empty: the lock is not kept here), era, the earliest and latest time for these steps,
--       the queue for tasks with no route (empty: they wait), events (1 or 0), then for each step:
--       id, position, new position, next due, last run, queue (empty: the task's route), bodies (lines), extras (JSON)
-- Reply: now, then 'deposed', 'outdated', 'early' or 'late' if nothing was done, or else 'done' and, for the steps
--        that did not simply happen: index, 'stale' or 'waiting' or 'skipped', index...
--include beat_epoch
--include beat_records
--include dedupe
--include events
--include revoke
--include schedule_outcome
local FIRST, WIDTH = 9, 8
local scope, owner, fallback, emits = ARGV[2], ARGV[3], ARGV[7] ~= '' and ARGV[7], ARGV[8] == '1'
if owner ~= '' and call('GET', lock_key(scope)) ~= owner then return {now(), 'deposed'} end
if now() < tonumber(ARGV[5]) then return {now(), 'early'} end
if now() > tonumber(ARGV[6]) then return {now(), 'late'} end
if call('HEXISTS', prefix .. BEAT_META, 'epoch') == 0 or current_era(scope) ~= ARGV[4] then return {now(), 'outdated'} end
take_stamp() -- the first write, which Redis refuses at maxmemory

local routes = {}
local function queue_for(body)
  local task = task_of(body)
  if routes[task] == nil then routes[task] = route_of(task) or fallback end
  return routes[task]
end

local function mark_waiting(id)
  local record = read_record(id)
  if record.waiting then return end
  record.waiting = true
  write_record(id, record)
  mark_changed(id)
end

-- Under Forbid or Replace, whether the run may be enqueued.
local function admits(id, record, policy, queue, task_id)
  local key = '|' .. id
  local holder = dedupe_holder(key)
  -- A run that waits in a queue which the schedule no longer uses might block it for ever.
  if holder and policy == 'Forbid' and (record.held_in == queue or find_claimed(holder)) then return false end
  if holder then revoke(holder) end
  hold_dedupe(key, task_id)
  record.held_in = queue
  return true
end

local function count(id, record, state, number, slot, task_id)
  record[state] = (record[state] or 0) + number
  add_to_history(id, {state = state, count = number, slot = slot, task_id = task_id})
end

-- Everything but plain runs. Gives whether the step's runs may be enqueued.
local function apply_extras(id, extras, queue, bodies)
  local record, admitted = read_record(id), true
  if extras.missed then count(id, record, 'missed', extras.missed[1], extras.missed[2]) end
  if extras.skipped then count(id, record, 'skipped', extras.skipped[1], extras.skipped[2]) end
  if extras.policy and not admits(id, record, extras.policy, queue, id_of(bodies)) then
    count(id, record, 'skipped', 1, extras.slot, id_of(bodies))
    admitted = false
  end
  if extras.trigger then
    table.remove(record.pending, 1)
    if #record.pending == 0 then record.pending = nil end
  end
  record.waiting = nil
  write_record(id, record)
  return admitted
end

local queued = {}
local function add_runs(queue, bodies)
  local list, first = queued[queue] or {}, 1
  queued[queue] = list
  repeat
    local stop = string.find(bodies, '\n', first, true)
    local body = (stop or first > 1) and string.sub(bodies, first, (stop or 0) - 1) or bodies
    list[#list + 1] = body
    if emits then emit_about('task_sent', id_of(body), task_of(body), queue) end
    first = stop and stop + 1
  until not first
end

local reply, positions, dues, last_runs, changed = {now(), 'done'}, {}, {}, {}, {}
local function add(list, first, second)
  local size = #list
  list[size + 1], list[size + 2] = first, second
end

local function take_step(index, stored, id, position, new_position, due, last_run, queue, bodies, extras)
  if stored == new_position then return end -- the reply was lost
  if stored ~= position then return add(reply, index, 'stale') end
  if bodies ~= '' and queue == '' then queue = queue_for(bodies) end
  if not queue then
    mark_waiting(id)
    return add(reply, index, 'waiting')
  end
  if extras ~= '' and not apply_extras(id, cjson.decode(extras), queue, bodies) then
    add(reply, index, 'skipped')
  elseif bodies ~= '' then
    add_runs(queue, bodies)
    if last_run ~= '' then add(last_runs, id, last_run) end
  end
  add(positions, id, new_position)
  add(changed, stamp, id)
  if due == '' then call('ZREM', prefix .. NEXT_RUNS, id) else add(dues, due, id) end
end

local ids = {}
for at = FIRST, #ARGV, WIDTH do ids[#ids + 1] = ARGV[at] end
for i, stored in ipairs(call('HMGET', prefix .. POSITIONS, unpack(ids))) do
  local at = FIRST + (i - 1) * WIDTH
  take_step(i - 1, stored, unpack(ARGV, at, at + WIDTH - 1))
end
for queue, bodies in pairs(queued) do push(queue, bodies) end
call_all('HSET', prefix .. POSITIONS, positions)
call_all('HSET', prefix .. LAST_RUNS, last_runs)
call_all('ZADD', prefix .. NEXT_RUNS, dues)
call_all('ZADD', prefix .. CHANGED, changed)
return reply
