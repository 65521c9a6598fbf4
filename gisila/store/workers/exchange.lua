-- Finishes a batch and claims the next.
-- ARGV: worker, sequence, want, plan (JSON), settlements (JSON or empty), events (lines or empty),
--       then for each run of plain successes: queue, result ttl (0: no results), count, ids..., results...
-- Reply: now, when to look again (0: no reason to), retired, lists all that is held,
--        tasks behind the worker's own limits, revoked ids, has tickets, then for each queue: id, message, id, message...
--        A long list of all has 0 for some messages.
--include workers/_claim
--include tasks/_large
--include tasks/_results
local worker, sequence = ARGV[2], tonumber(ARGV[3])
local any_revoked = call('EXISTS', prefix .. REVOKED) == 1

local function finish_successes(position)
  while ARGV[position] do
    local queue, ttl, count = ARGV[position], ARGV[position + 1], tonumber(ARGV[position + 2])
    local first, last = position + 3, position + 2 + count
    if call('EXISTS', prefix .. LARGE .. queue) == 1 then
      -- If Redis lost the claim, the ticket is back in the queue and still needs its body.
      for i, held in ipairs(call('HMGET', claimed_key(worker, queue), unpack(ARGV, first, last))) do
        if held and ticket_ending(held) then call('HDEL', prefix .. LARGE .. queue, ARGV[first + i - 1]) end
      end
    end
    call('HDEL', claimed_key(worker, queue), unpack(ARGV, first, last))
    if any_revoked then call('ZREM', prefix .. REVOKED, unpack(ARGV, first, last)) end -- they came too late
    position = last + 1
    if ttl ~= '0' then
      local results = prefix .. RESULT
      for i = first, last do call('SET', results .. ARGV[i], ARGV[i + count], 'PX', ttl) end
      announce({unpack(ARGV, first, last)})
      position = position + count
    end
  end
end

local function revoked_among(batches)
  local revoked = {}
  if not any_revoked then return revoked end
  for _, taken in pairs(batches) do
    local ids = {}
    for i = 1, #taken, 2 do ids[#ids + 1] = taken[i] end
    for first = 1, #ids, 1000 do
      for i, mark in ipairs(call('ZMSCORE', prefix .. REVOKED, unpack(ids, first, math.min(first + 999, #ids)))) do
        if mark then revoked[#revoked + 1] = ids[first + i - 1] end
      end
    end
  end
  return revoked
end

call('DEL', prefix .. BELL .. 'worker:' .. worker) -- as a delete, this also lets the script run at maxmemory
local applied, seized, retired_until = unpack(call('HMGET', prefix .. WORKER .. worker, 'applied', 'seized', 'retired'))
if not applied or seized then return lease_lost() end
applied = tonumber(applied)
local retired = retired_until and tonumber(retired_until) > now()

local claim = cjson.decode(ARGV[5])
claim.worker, claim.sequence, claim.want, claim.effort = worker, sequence, tonumber(ARGV[4]), 0
claim.gates, claim.taken, claim.holding, claim.large, claim.large_bytes = claim.gates or {}, {}, {}, {}, 0
for _, queue in ipairs(claim.queues) do claim.taken[queue] = {} end

if sequence > applied then
  call('HSET', prefix .. WORKER .. worker, 'applied', ARGV[3])
  finish_successes(8)
  if ARGV[6] ~= '' then
    -- Lua builds every function anew on each call, so these are left out of the calls that need none.
    --include workers/_settle
    for _, settlement in ipairs(cjson.decode(ARGV[6])) do settle(worker, settlement) end
  end
  if ARGV[7] ~= '' then
    for event in string.gmatch(ARGV[7], '[^\n]+') do emit(event) end
  end
  if claim.want > 0 and not retired then claim_messages(claim) end
end
local lists_all, has_tickets = sequence ~= applied + 1, false
if lists_all then
  -- A reply was lost, or Redis lost its last writes. The worker compares all that it should hold with what it does.
  local bytes = 0
  for _, queue in ipairs(claim.queues) do
    local held = {}
    for _, id in ipairs(call('HKEYS', claimed_key(worker, queue))) do
      local message = bytes < 4 * 1024 * 1024 and whole(queue, call('HGET', claimed_key(worker, queue), id))
      bytes = bytes + #(message or '')
      held[#held + 1] = id
      held[#held + 1] = message or 0
    end
    claim.taken[queue] = held
  end
  wake_at(claim, now())
elseif claim.large_bytes > 128 * 1024 then
  has_tickets = true -- from about this size, the worker's second round trip costs less than copying through Lua
elseif claim.large_bytes > 0 then
  for queue, taken in pairs(claim.taken) do
    for i = 2, #taken, 2 do taken[i] = whole(queue, taken[i]) end
  end
end

local throttled = {}
for task, gate in pairs(claim.holding) do
  if gate.per then
    wake_at(claim, next_shared_permit(gate, task))
  elseif not gate.paused then
    throttled[#throttled + 1] = task
  end
end
local reply = {
  now(), claim.wake or 0, retired and 1 or 0, lists_all and 1 or 0, throttled, revoked_among(claim.taken),
  has_tickets and 1 or 0,
}
for i, queue in ipairs(claim.queues) do reply[7 + i] = claim.taken[queue] end
return reply
