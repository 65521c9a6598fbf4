-- ARGV: the last entry seen (empty: list only the newest, to start from)
-- Reply: stream entries
if ARGV[2] == '' then return call('XREVRANGE', prefix .. EVENTS, '+', '-', 'COUNT', 1) end
return call('XRANGE', prefix .. EVENTS, '(' .. ARGV[2], '+', 'COUNT', 1000)
