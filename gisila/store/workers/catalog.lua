-- Replaces what one pool's workers know, and derives the routes again.
-- ARGV: pool, catalog (JSON: task -> {queue, ...}; empty to forget the pool)
--include _wakeup
local pool, catalog = ARGV[2], ARGV[3]
if (call('HGET', prefix .. CATALOGS, pool) or '') == catalog then return end
write_despite_maxmemory()
call('HDEL', prefix .. CATALOGS, pool)
local catalogs = call('HVALS', prefix .. CATALOGS)
if catalog ~= '' then
  call('HSET', prefix .. CATALOGS, pool, catalog)
  catalogs[#catalogs + 1] = catalog -- last, so that the newest image's routes win
end
local queues, decoded, routes = {}, {}, {}
for i = #catalogs, 1, -1 do
  if not decoded[catalogs[i]] then -- the pools of one image have the same catalog
    decoded[catalogs[i]] = true
    for task, known in pairs(cjson.decode(catalogs[i])) do queues[task] = queues[task] or known.queue end
  end
end
for task, queue in pairs(queues) do
  routes[#routes + 1] = task
  routes[#routes + 1] = queue
end
call('DEL', prefix .. ROUTES)
call_all('HSET', prefix .. ROUTES, routes)
ring('routes')
