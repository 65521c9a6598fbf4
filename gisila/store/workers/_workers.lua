local function claimed_key(worker, queue)
  return prefix .. CLAIMED .. worker .. '|' .. queue
end

local function queues_of(worker)
  return cjson.decode(call('HGET', prefix .. WORKER .. worker, 'queues') or '[]')
end

local function count_claimed(worker)
  local count = 0
  for _, queue in ipairs(queues_of(worker)) do count = count + call('SCARD', claimed_key(worker, queue)) end
  return count
end

local function lease_lost()
  return redis.error_reply('GISILA_LEASE taken')
end
