-- Reply: the id of every schedule
--include schedules/_keys
return call('HKEYS', prefix .. POSITIONS)
