-- The keys of format 1 that format 2 lacks or uses in another way, and those that exist only during a migration.
local OLD_FORMAT = '1'
local MIGRATING = '1 to 2'

local OLD_PARKED = 'parked:'       -- <queue> hash: id -> message that is delayed or held
local OLD_LARGE = 'large:'         -- <queue> hash: id -> body of a large message
local OLD_RESULT = 'result:'       -- <id> string, expires
local OLD_JOIN = 'join:'           -- <group> hash: index -> a member's result; and body, missing, bytes, failure
local OLD_SEQUEL = 'sequel:'       -- <id of its last step> list: the later steps of a long chain
local OLD_DEAD = 'dead'            -- sorted set: id by time
local OLD_LETTERS = 'dead:letters' -- hash: id -> dead letter

local MIGRATION = 'migration'         -- hash: the step that is due, how far it has got, and counts
local ASIDE = 'migration:'            -- <key> what format 1 kept under a name that format 2 needs
local SOURCES = 'migration:sources'   -- sorted set: '<kind> <key> <queue> <cause>' by its turn to be converted
local OPEN_GROUPS = 'migration:joins' -- sorted set: the groups that wait for members
local BALLAST = 'migration:ballast'   -- list, expires: filler that shows how much room there is

-- The steps are 'set aside', 'sweep', 'convert', 'clean' and 'finish'. Redis keeps all progress, and a script does
-- nothing unless its step is due. So neither a second migration nor a Redis that has lost writes can skip a step.
local step = stored_format == MIGRATING and call('HGET', prefix .. MIGRATION, 'step')

local function begin(next_step)
  call('HSET', prefix .. MIGRATION, 'step', next_step, 'cursor', 0, 'found', 0)
end
