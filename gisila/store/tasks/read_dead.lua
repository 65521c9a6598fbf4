-- ARGV: 'ids', offset, count (newest first); or 'letters', ids...
-- Reply: total, dropped, ids; or the letters of as many of the ids as fit
--include _portion
if ARGV[2] == 'letters' then
  return call('HMGET', prefix .. LETTERS, unpack(ARGV, 3, end_of_portion(prefix .. LETTERS, 3)))
end
return {
  call('ZCARD', prefix .. DEAD),
  call('HGET', prefix .. DEAD_TOTALS, 'dropped') or 0,
  call('ZREVRANGEBYSCORE', prefix .. DEAD, '+inf', '-inf', 'LIMIT', ARGV[3], ARGV[4]),
}
