-- What an id has come to.
--include tasks/_records
--include tasks/_results
-- The id that a duplicate's id leads to, or else the id itself. Also gives its record.
local function resolve(id)
  local record = call('HGET', prefix .. TASKS, id)
  local holder = record and head_of(record) == IS_ALIAS and header_of(record).holder
  if not record then
    local start, value = find_result(id)
    holder = start == LEADS_TO and sub(value, 2, -2)
  end
  if not holder then return id, record end
  return holder, call('HGET', prefix .. TASKS, holder)
end

-- The fields `cause` and `message` of a dead letter, as JSON.
local function error_of(header)
  local text, message = unpack(call('HMGET', prefix .. CAUSE .. header.c, 'text', 'message'))
  return '"cause":' .. text .. ',"message":' .. cjson.encode(header.error or message)
end

-- The Result of a dead letter, or of a step that waits for one.
local function failure_of(record)
  local header = header_of(record)
  local start = '{"state":"failure","task":"' .. header.task .. '",'
  if header.s == IS_BLOCKED then header = header_of(call('HGET', prefix .. TASKS, header.after) or '{}\n') end
  if header.s == IS_DEAD then return start .. error_of(header) .. '}' end
  return start .. '"error":{"type":"GroupFailed","message":"a member of its group is still a dead letter"}}'
end
