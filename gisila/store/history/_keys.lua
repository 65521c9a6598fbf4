-- What the dashboard looks back on. Every one of these keys is bounded and expires.
local SAMPLES = 'history:samples:' -- <step>|<queue> list of rows, oldest first
local SAMPLER = 'history:sampler'  -- string: the worker that takes the samples
local RUN = 'history:run:'         -- <id> string: a recent run (JSON)
local RUNS = 'history:runs'        -- sorted set: id by when its run ended
local RUNS_OF = 'history:runs:'    -- <task> the same for one task
