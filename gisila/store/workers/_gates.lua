-- A gate holds back one task's messages, for a pause or a rate limit, while other tasks pass.
-- gates: task -> {permits} for a pause or a worker's own limit, or {count, per} for a shared limit.
local function permits_of(gate, task)
  if not gate.permits then
    call('ZREMRANGEBYSCORE', prefix .. RATE .. task, '-inf', now() - gate.per)
    gate.permits = gate.count - call('ZCARD', prefix .. RATE .. task)
  end
  return gate.permits
end

local function spend_permit(gate, task, id)
  gate.permits = gate.permits - 1
  if gate.per then
    local key, start = prefix .. RATE .. task, id
    while call('ZADD', key, 'NX', now(), start) == 0 do start = start .. '+' end -- a retry has the same id
    call('PEXPIRE', key, gate.per)
  end
end

local function next_shared_permit(gate, task)
  local oldest = call('ZRANGE', prefix .. RATE .. task, 0, 0, 'WITHSCORES')[2]
  return oldest and tonumber(oldest) + gate.per or now()
end
