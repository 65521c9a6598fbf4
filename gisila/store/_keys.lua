-- Key names: prefix .. NAME, then the part in <angle brackets>. No name may hold '|', so it joins two of them.
local prefix = string.sub(KEYS[1], 1, -7) -- {namespace}:

local QUEUES = 'queues'        -- set: every queue that was used
local READY = 'ready:'         -- <queue> list of messages
local PARKED = 'parked:'       -- <queue> hash: id -> message that is delayed or held
local DELAYED = 'delayed:'     -- <queue> sorted set: id by due time
local HELD = 'held:'           -- <queue>|<task> sorted set: ids behind a rate limit or a pause, by their turn
local HOLDS = 'holds:'         -- <queue> set: tasks that have held ids
local LARGE = 'large:'         -- <queue> hash: id -> body of a large message that waits or runs; large.py builds this name too
local RATE = 'rate:'           -- <task> sorted set: starts within a shared limit's window
local PAUSED = 'paused'        -- set: 'queue:' or 'task:', then a name
local REVOKED = 'revoked'      -- sorted set: id by time of revocation
local DEDUPE = 'dedupe'        -- hash: key -> id of the unfinished task that holds it
local RECEIPTS = 'receipts'    -- sorted set: sender by the stamp of its last request
local DUPLICATE = 'duplicate:' -- <sender> string, expires: a request's stamp, and the holder that it met
local BELL = 'bell:'           -- <name> list of at most one token, for BLPOP; dispatch.py builds this name too

local LEASES = 'leases'        -- sorted set: worker by expiry
local WORKER = 'worker:'       -- <worker> hash
local CLAIMED = 'claimed:'     -- <worker>|<queue> hash: id -> message
local STATS = 'stats:'         -- <queue> hash of counters
local CATALOGS = 'catalogs'    -- hash: pool -> the tasks that its workers know
local ROUTES = 'routes'        -- hash: task -> queue, derived from the catalogs

local RESULT = 'result:'       -- <id> string, expires
local WAITING = 'waiting'      -- string that exists while anyone waits for a result
local WAITERS = 'waiters:'     -- <id> string of inbox ids, expires
local INBOX = 'inbox:'         -- <inbox> list of finished ids, expires
local JOIN = 'join:'           -- <id> hash: a group's parts
local SEQUEL = 'sequel:'       -- <id of its last step> list: the later steps of a long chain

local DEAD = 'dead'            -- sorted set: id by time
local LETTERS = 'dead:letters' -- hash: id -> dead letter
local DEAD_TOTALS = 'dead:totals' -- hash: bytes, dropped
local EVENTS = 'events'        -- stream
local OWNER = 'owner'          -- string: the GisilaQueue that this namespace belongs to
