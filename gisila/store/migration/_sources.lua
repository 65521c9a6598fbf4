-- A source is a key of format 1 whose items are converted from the first on, and removed as they are.
--include migration/_keys
-- Groups come before their members, which may end them. Letters shrink, so they come before tasks, which grow.
-- What dead workers held goes to the head of its queue. Revoking needs every record.
local TURNS = {catalogs = 1, groups = 2, dead = 3, claimed = 4, held = 5, delayed = 5, ready = 5, revoked = 6}

local function add_source(kind, key, queue, cause)
  call('ZADD', prefix .. SOURCES, TURNS[kind], table.concat({kind, key, queue or '', cause or ''}, ' '))
end

local function set_aside(key)
  if call('EXISTS', prefix .. key) == 0 then return false end
  call('RENAME', prefix .. key, prefix .. ASIDE .. key)
  return true
end

-- Nil when all are converted. `texts` is the hash that holds the items, if the source has only their ids.
local function first_source()
  local name = call('ZRANGE', prefix .. SOURCES, 0, 0)[1]
  if not name then return end
  local kind, key, queue, cause = string.match(name, '^(%S+) (%S+) (%S*) (.*)')
  local texts = kind == 'dead' and OLD_LETTERS or (kind == 'held' or kind == 'delayed') and OLD_PARKED .. queue
  return {
    name = name, kind = kind, key = prefix .. key, queue = queue, cause = cause,
    is_list = kind == 'ready' or kind == 'claimed', texts = texts and prefix .. texts,
  }
end
