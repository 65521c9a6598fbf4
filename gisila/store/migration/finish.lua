-- Opens the namespace to format 2's processes.
-- Reply: nil if there is no migration to finish; or else how many tasks, dead letters and results were converted,
--        and 1 if results were evicted
--include migration/_keys
if stored_format ~= MIGRATING or call('EXISTS', prefix .. SOURCES) == 1 then return end
local converted, letters, results = unpack(call('HMGET', prefix .. MIGRATION, 'converted', 'letters', 'results'))
call('UNLINK', prefix .. MIGRATION, prefix .. ASIDE .. ROUTES, prefix .. OLD_LETTERS, prefix .. DEBT)
call('HDEL', prefix .. BUDGET, 'tight', 'repaid_by')
call('SET', KEYS[1], FORMAT)
letters = tonumber(letters or 0)
return {(converted or 0) - letters, letters, tonumber(results or 0), call('HEXISTS', prefix .. BUDGET, 'evicted_until')}
