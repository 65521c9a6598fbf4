local function claimed_key(worker, queue)
  return prefix .. CLAIMED .. worker .. '|' .. queue
end

local function queues_of(worker)
  return cjson.decode(call('HGET', prefix .. WORKER .. worker, 'queues') or '[]')
end

local function lease_lost()
  return redis.error_reply('GISILA_LEASE taken')
end
