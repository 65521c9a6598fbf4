--include tasks/_push
local MAX_JOIN_BYTES = 32 * 1024 * 1024
local TOO_LARGE = '{"state":"failure","error":{"type":"GroupTooLarge",' ..
  '"message":"the results of its members take over 32 MiB: return references instead"}}'

-- join: id, size, body
local function open_join(join)
  call('HSET', prefix .. JOIN .. join[1], 'missing', join[2], 'body', join[3])
end

-- part: fork, index, value, succeeded. Taking the body out of the hash is what makes a group fire once.
local function add_part(part, queue)
  local key = prefix .. JOIN .. part[1]
  if call('HEXISTS', key, 'body') == 0 then return end
  if not part[4] then
    call('HSET', key, 'failure', part[3])
  elseif call('HSETNX', key, part[2], part[3]) == 0 then
    return
  elseif call('HINCRBY', key, 'bytes', #part[3]) > MAX_JOIN_BYTES then
    call('HSET', key, 'failure', TOO_LARGE)
  elseif call('HINCRBY', key, 'missing', -1) > 0 then
    return
  end
  push(queue, {call('HGET', key, 'body')})
  call('HDEL', key, 'body')
end
