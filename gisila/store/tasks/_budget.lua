-- Keeps a namespace within Redis's memory without being told the limit: a trial write shows whether Redis is full.
--
-- When it is, results go, oldest first. If that is not enough, memory is tight. New work from outside is then refused,
-- and accepted work may run up a debt, in allowances of 1/64 of what the namespace holds:
--   from 1/2  dead letters and retries keep no text of their own, and handlers wait to send delayed tasks
--   from 1    a handler sends only when all that went before it in the urgent lane has started
--   from 2    tasks whose runs have added to the debt are held back, and others pass: see workers/_throttle.lua
--   from 3    handlers wait to send
--   from 4    those tasks are held back even if nothing else can start
-- on_finished hooks send as handlers do. _admit.lua says how the debt that their notices make up counts.
-- BUDGET holds: usage (JSON) and measured_at; evicted_until, when the last evicted result was stored; tight;
-- workflows, the bytes of the results that they keep; notices, their bytes; dropped_notices; and expiry_cursor.
local LEAST_ALLOWANCE = 96 * 1024
local debt, known_allowance = 0, nil
local spares_results -- a caller needs some that would have gone
local last_due -- when the last delay that this script has added ends
local repays_itself -- what this script has last added is freed only by more runs of the same task

-- Negative for what is freed.
local function grow(bytes)
  if is_full and bytes ~= 0 then debt = call('INCRBY', prefix .. DEBT, string.format('%.0f', bytes)) end
end

-- Notes what a run of the task has added to the debt, or repaid.
local function charge(task, bytes)
  if not is_tight then return end
  local key = prefix .. GROWTH
  if call('HINCRBY', key, task, string.format('%.0f', bytes)) <= 0 then
    call('HDEL', key, task, 'until|' .. task, 'itself|' .. task)
  elseif repays_itself then
    call('HSET', key, 'itself|' .. task, 1)
  elseif last_due and last_due > tonumber(call('HGET', key, 'until|' .. task) or 0) then
    call('HSET', key, 'until|' .. task, string.format('%.0f', last_due))
  end
end

-- For a full Redis, where every script would otherwise measure it anew.
local function recent_usage()
  local usage, measured_at = unpack(call('HMGET', prefix .. BUDGET, 'usage', 'measured_at'))
  if usage and math.abs(real_now() - measured_at) < 1000 then return usage end
  --include tasks/_usage
  usage = measure_usage()
  call('HSET', prefix .. BUDGET, 'usage', usage, 'measured_at', real_now())
  return usage
end

local function allowance()
  known_allowance = known_allowance or math.max(LEAST_ALLOWANCE, cjson.decode(recent_usage()).total / 64)
  return known_allowance
end

-- Must be a script's first write. Gives whether `bytes` fit; if not, and memory is not tight, another call frees more.
local function make_room(bytes)
  local trial = redis.pcall('SET', prefix .. DEBT, 0, 'XX')
  if not trial then return true end
  if type(trial) ~= 'table' or not trial.err then
    call('DEL', prefix .. DEBT, prefix .. GROWTH)
    call('HDEL', prefix .. BUDGET, 'tight')
    return true
  end
  if not string.find(trial.err, 'OOM', 1, true) then call('SET', prefix .. DEBT, 0, 'XX') end -- raises the error
  write_despite_maxmemory()
  --include tasks/_evict
  debt = math.max(0, tonumber(call('GET', prefix .. DEBT) or 0))
  local wanted = debt + bytes + 32768
  local freed, has_more, is_awaited = evict(wanted)
  is_full, is_tight, debt = true, freed < wanted and not has_more, math.max(0, debt - freed)
  call('SET', prefix .. DEBT, string.format('%.0f', debt))
  if is_tight then call('HSET', prefix .. BUDGET, 'tight', 1) else call('HDEL', prefix .. BUDGET, 'tight') end
  spares_results = is_awaited
  return freed >= wanted
end

local function owes(allowances)
  return is_tight and debt >= allowances * LEAST_ALLOWANCE and debt >= allowances * allowance()
end

local function refusal()
  return redis.error_reply('GISILA_FULL ' .. recent_usage())
end
