-- Starts every script. KEYS[1] is the format key; ARGV[1], unless empty, replaces Redis's clock.
--include _keys
local FORMAT = '2'
local call = redis.call
local stored_format = call('GET', KEYS[1])
local is_full, is_tight = false, false -- see tasks/_budget.lua

-- For scripts that may be the first to store something.
local function mark_format()
  if not stored_format then call('SET', KEYS[1], FORMAT) end
end

-- At maxmemory, Redis lets a script go on only if its first write could have freed memory.
local function write_despite_maxmemory()
  call('DEL', KEYS[2])
end

local redis_time
local function real_now()
  if not redis_time then
    local time = call('TIME')
    redis_time = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return redis_time
end

local clock = tonumber(ARGV[1])
local now = clock and function() return clock end or real_now

-- One command with any number of values; `unpack` fails near 8,000.
local function call_all(command, key, values)
  local reply
  for first = 1, #values, 4000 do
    reply = call(command, key, unpack(values, first, math.min(first + 3999, #values)))
  end
  return reply
end
