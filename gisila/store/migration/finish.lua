-- Opens the namespace to format 2's processes. Old beats cannot release their locks, so that is done here.
-- Reply: nil if there is no migration to finish; or else how many tasks, dead letters and results were converted,
--        and 1 if results were evicted
--include history/_keys
--include migration/_keys
--include schedules/_records
if step ~= 'finish' then return end
local converted, letters, results = unpack(call('HMGET', prefix .. MIGRATION, 'converted', 'letters', 'results'))
call('UNLINK', prefix .. MIGRATION, prefix .. ASIDE .. ROUTES, prefix .. OLD_LETTERS, prefix .. DEBT)
call('DEL', lock_key('code'), lock_key('resources'), prefix .. SAMPLER)
call('HDEL', prefix .. BUDGET, 'tight')
call('SET', KEYS[1], FORMAT)
letters = tonumber(letters or 0)
local has_evicted = call('HEXISTS', prefix .. BUDGET, 'evicted_until')
return {(converted or 0) - letters, letters, tonumber(results or 0), has_evicted}
