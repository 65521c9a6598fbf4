-- Reply: the usage now; the usage when Redis last had no room, or nil; 1 if memory is tight
--include tasks/_usage
return {measure_usage(), call('HGET', prefix .. BUDGET, 'usage'), call('HEXISTS', prefix .. BUDGET, 'tight')}
