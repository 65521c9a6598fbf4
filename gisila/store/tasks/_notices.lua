-- A notice carries a task's final outcome to an on_finished hook. The script that stores the outcome writes it.
-- It waits in its task's list, and then with the worker that has taken it, until that worker has run the hooks.
-- It is three lines: '<crashes> <id> <state> <at> <error> <task>', the result, and JSON that has the task's headers.
-- take_notices.lua may put '*' in place of a large result.
-- <error> is a digest in NOTICE_ERRORS, since thousands of steps may fail with one long traceback.
--include tasks/_records
local MOST_UNHEARD_BYTES = 16 * 1024 * 1024
local LISTENER_ABSENT_AFTER, LISTENER_KEPT = 300000, 35 * 86400000
local MOST_CRASHES = 5 -- a hook that kills its worker must not do so for ever
local anyone_listens

local function count_notices(bytes)
  call('HINCRBY', prefix .. BUDGET, 'notices', bytes)
  grow(bytes)
end

local function error_digest(notice)
  return match(notice, '^%d+ %S+ %S+ %S+ (%x*) ')
end

local function release_notice(notice)
  local key, digest, bytes = prefix .. NOTICE_ERRORS, error_digest(notice), #notice + 10
  if digest ~= '' and call('HINCRBY', key, digest .. '|uses', -1) <= 0 then
    bytes = bytes + call('HSTRLEN', key, digest) + 200
    call('HDEL', key, digest, digest .. '|uses')
  end
  count_notices(-bytes)
end

local function drop_notice(notice)
  release_notice(notice)
  call('HINCRBY', prefix .. BUDGET, 'dropped_notices', 1)
end

local function pop_notice(name)
  local notice = call('LPOP', prefix .. NOTICES .. name)
  if call('EXISTS', prefix .. NOTICES .. name) == 0 then call('SREM', prefix .. NOTICE_TASKS, name) end
  return notice
end

-- When a hook for the task was last seen. Any hook serves a task that no worker knows, and '' stands for any hook.
local function listened_at(name)
  return tonumber(call('ZSCORE', prefix .. LISTENERS, route_of(name) and name or '') or
    call('ZSCORE', prefix .. LISTENERS, name) or '')
end

-- Drops the oldest notices that no worker is there to take, if they need too much room. Gives whether more must go.
local function trim_notices(name, most)
  local seen = listened_at(name)
  if seen and now() - seen < LISTENER_ABSENT_AFTER then return false end
  local room = seen and not is_tight and MOST_UNHEARD_BYTES or -1
  for _ = 1, most do
    local notice = tonumber(call('HGET', prefix .. BUDGET, 'notices') or 0) > room and pop_notice(name)
    if not notice then return false end
    drop_notice(notice)
  end
  return true
end

-- Gives whether there is more to do.
local function tidy_notices()
  call('ZREMRANGEBYSCORE', prefix .. LISTENERS, '-inf', now() - LISTENER_KEPT)
  for _, name in ipairs(call('SMEMBERS', prefix .. NOTICE_TASKS)) do
    if trim_notices(name, 500) then return true end
  end
  return false
end

-- The headers end a payload, so the arguments before them can nearly always be left out.
local function headers_of(task)
  local body = task.rest == '\n' and call('HGET', prefix .. PAYLOADS, task.id) or sub(task.rest, 2)
  local last
  repeat
    local found = string.find(body, ',"headers":{', (last or 0) + 1, true)
    last = found or last
  until not found
  if not last then return '' end
  local tail = '{' .. sub(body, last + 1)
  return pcall(cjson.decode, tail) and tail or match(body, '\n(.*)') or ''
end

-- `error` is the end of a Result's JSON fields, or nil. Call it while the task still has its payload.
local function notify(task, state, error, value)
  if anyone_listens == nil then anyone_listens = call('EXISTS', prefix .. LISTENERS) == 1 end
  local name = task.header.task
  if not anyone_listens or task.header.size or not listened_at(name) then return end
  local digest = error and redis.sha1hex(error) or ''
  if error and call('HINCRBY', prefix .. NOTICE_ERRORS, digest .. '|uses', 1) == 1 then
    call('HSET', prefix .. NOTICE_ERRORS, digest, error)
    count_notices(#error + 200)
  end
  local first_line = table.concat({'0', task.id, state, string.format('%.0f', now()), digest, name}, ' ')
  local notice = first_line .. '\n' .. (value or 'null') .. '\n' .. headers_of(task)
  if call('RPUSH', prefix .. NOTICES .. name, notice) == 1 then
    call('SADD', prefix .. NOTICE_TASKS, name)
    wake('notices')
  end
  count_notices(#notice + 10)
  trim_notices(name, 100)
end

-- Puts back the notices that a worker has taken and not finished.
local function return_notices(worker, is_crash)
  for _, notice in ipairs(call('HVALS', prefix .. TAKEN_NOTICES .. worker)) do
    local crashes, name = match(notice, '^(%d) %S+ %S+ %S+ %x* ([^\n]*)')
    crashes = crashes + (is_crash and 1 or 0)
    if crashes >= MOST_CRASHES then
      drop_notice(notice)
    else
      call('LPUSH', prefix .. NOTICES .. name, string.format('%.0f', crashes) .. sub(notice, 2))
      call('SADD', prefix .. NOTICE_TASKS, name)
      wake('notices')
    end
  end
  call('DEL', prefix .. TAKEN_NOTICES .. worker)
end
