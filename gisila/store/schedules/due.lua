-- ARGV: until
-- Reply: whether resources are suspended, the ids that are due by then
--include schedules/_keys
return {call('HEXISTS', prefix .. BEAT_META, 'suspended'), call('ZRANGEBYSCORE', prefix .. NEXT_RUNS, '-inf', ARGV[2])}
