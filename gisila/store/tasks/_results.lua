--include _wakeup
local anyone_waits

-- Tells those who wait for these results, at most 1,000 of them.
local function announce(ids)
  if anyone_waits == nil then anyone_waits = call('EXISTS', prefix .. WAITING) == 1 end
  if not anyone_waits then return end
  local keys = {}
  for i, id in ipairs(ids) do keys[i] = prefix .. WAITERS .. id end
  for i, inboxes in ipairs(call('MGET', unpack(keys))) do
    if inboxes then
      call('DEL', keys[i])
      for inbox in string.gmatch(inboxes, '%S+') do
        if call('RPUSH', prefix .. INBOX .. inbox, ids[i]) == 1 then
          call('PEXPIRE', prefix .. INBOX .. inbox, 10000)
          ring('inbox:' .. inbox)
        end
      end
    end
  end
end

local function store_result(id, record, ttl)
  call('SET', prefix .. RESULT .. id, record, 'PX', ttl)
  announce({id})
end
