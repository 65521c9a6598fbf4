local MAX_DEAD_LETTERS, MAX_DEAD_BYTES = 10000, 64 * 1024 * 1024

local function remove_dead_letter(id)
  if call('ZREM', prefix .. DEAD, id) == 0 then return false end
  call('HINCRBY', prefix .. DEAD_TOTALS, 'bytes', -call('HSTRLEN', prefix .. LETTERS, id))
  call('HDEL', prefix .. LETTERS, id)
  return true
end

local function add_dead_letter(id, letter)
  remove_dead_letter(id)
  while call('ZCARD', prefix .. DEAD) >= MAX_DEAD_LETTERS
    or tonumber(call('HGET', prefix .. DEAD_TOTALS, 'bytes') or 0) + #letter > MAX_DEAD_BYTES do
    local oldest = call('ZRANGE', prefix .. DEAD, 0, 0)[1]
    if not oldest then break end
    remove_dead_letter(oldest)
    call('HINCRBY', prefix .. DEAD_TOTALS, 'dropped', 1)
  end
  call('ZADD', prefix .. DEAD, now(), id)
  call('HSET', prefix .. LETTERS, id, letter)
  call('HINCRBY', prefix .. DEAD_TOTALS, 'bytes', #letter)
end
