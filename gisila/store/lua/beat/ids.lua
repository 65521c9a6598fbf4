-- Reply: the id of every schedule
--include beat_keys
return call('HKEYS', prefix .. POSITIONS)
