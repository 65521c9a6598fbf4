--include push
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
  elseif call('HSETNX', key, part[2], part[3]) == 0 or call('HINCRBY', key, 'missing', -1) > 0 then
    return
  end
  push(queue, {call('HGET', key, 'body')})
  call('HDEL', key, 'body')
end
