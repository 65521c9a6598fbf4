-- Writes a chunk of the records that a batch becomes. The last chunk also removes the batch from its source.
-- Every write changes the token. So a resend does nothing, and neither does a migration that another has overtaken.
-- ARGV: token, new token, how many of the batch's records are written after this, what to remove (JSON of a Spent;
--       empty unless this chunk is the last), then for each record: action, id, header, rest, detail
-- Reply: 'written', 'stale', or 'evicting' to be asked again
--include migration/_sources
--include tasks/_dead
--include tasks/_extras
--include tasks/_revoke
--include workers/_routes
local LETTERS_KEPT = 30 * DAY
if step ~= 'convert' or call('HGET', prefix .. MIGRATION, 'token') ~= ARGV[2] then return 'stale' end
if not make_room(0) and not is_tight then return 'evicting' end
local actions = {}

-- Format 1 could hold a task twice, after Redis had lost writes or a beat had fired a slot again.
local function is_new(task)
  return call('HEXISTS', prefix .. TASKS, task.id) == 0 or not use_id(task.id)
end

function actions.ready(task)
  task.header.s = IS_READY
  save(task)
  push(task.header.q, {task.id}, IS_READY)
end

function actions.delayed(task, due)
  task.header.s = IS_DELAYED
  save(task)
  push(task.header.q, {task.id}, IS_DELAYED, tonumber(due))
end

function actions.held(task)
  local header = task.header
  header.s = IS_HELD
  save(task)
  call('RPUSH', prefix .. lane_of(IS_HELD, header.q, header.task).name, task.id)
  call('SADD', prefix .. HOLDS .. header.q, header.task)
end

-- Format 1 stored a result for a dead letter and each step behind it. Now their records say that they have failed.
function actions.waiting(task, fork)
  forget_result(task.id)
  task.header.s = IS_WAITING
  save(task)
  if fork ~= '' then call('RPUSH', prefix .. MEMBERS .. fork, task.id) end
end

-- Letters had no ttl, so theirs starts now. They share it, so it is a number of days.
function actions.dead(task, detail)
  local letter = cjson.decode(detail)
  letter.ttl = LETTERS_KEPT + DAY * math.ceil(math.max(0, now() - letter.at) / DAY)
  forget_result(task.id)
  file_letter(task, letter, letter.at)
  block_followers(task)
end

-- A group that format 1 had given up. It kept no more results of the members, so no replay could complete it.
function actions.given_up(task, detail)
  local state, error = match(detail, '^(%a+) (.*)')
  local function end_one(each)
    remove(each)
    store_result(each.id, '{"state":"' .. state .. '","task":"' .. each.header.task .. '","error":', error, DAY)
    return true
  end
  end_one(task)
  each_follower(task, true, end_one)
end

local function adopt_parts(id, size)
  local key = prefix .. GROUP .. id
  if call('EXISTS', prefix .. OLD_JOIN .. id) == 0 then return end
  call('RENAME', prefix .. OLD_JOIN .. id, key)
  local missing, bytes = unpack(call('HMGET', key, 'missing', 'bytes'))
  local room = (bytes or 0) + 60 * (size - missing)
  call('HDEL', key, 'missing', 'body', 'bytes')
  call('HSET', key, 'parts', size - missing, 'room', room, 'total', bytes or 0)
  count_kept(room, is_failed(head_of(call('HGET', prefix .. TASKS, id) or '')))
  grow(-room) -- they were there before
end

local function remove_batch(source, spent)
  if source.kind == 'catalogs' then
    call('DEL', source.key)
  elseif source.is_list then
    call('LTRIM', source.key, spent.items, -1)
  elseif spent.items > 0 then
    if source.texts then call_all('HDEL', source.texts, call('ZRANGE', source.key, 0, spent.items - 1)) end
    call('ZREMRANGEBYRANK', source.key, 0, spent.items - 1)
  end
  if call('EXISTS', source.key) == 0 then call('ZREM', prefix .. SOURCES, source.name) end
  if call('EXISTS', prefix .. SOURCES) == 0 then begin('clean') end
  if source.is_list or source.texts then call('HINCRBY', prefix .. MIGRATION, 'converted', spent.items) end
  if source.kind == 'dead' then call('HINCRBY', prefix .. MIGRATION, 'letters', spent.items) end
  call_all('HDEL', prefix .. OLD_LARGE .. source.queue, spent.large)
  for _, key in ipairs(spent.keys) do call('UNLINK', prefix .. key) end
  for id, size in pairs(spent.groups) do adopt_parts(id, size) end
  grow(-spent.bytes)
end

for i = 6, #ARGV, 5 do
  local action, id, header, rest, detail = unpack(ARGV, i, i + 4)
  if action == 'revoke' then
    revoke(id)
  elseif action == 'publish' then
    publish(id, detail, '[]', rest)
  else
    local task = {id = id, header = cjson.decode(header), rest = rest}
    if is_new(task) then actions[action](task, detail) end
  end
end
if ARGV[5] ~= '' then remove_batch(first_source(), cjson.decode(ARGV[5])) end
call('HSET', prefix .. MIGRATION, 'token', ARGV[3], 'written', ARGV[5] == '' and ARGV[4] or 0)
return 'written'
