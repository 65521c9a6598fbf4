-- ARGV: id
-- Reply: 1 unless the task had finished
--include revoke
write_despite_maxmemory()
mark_format()
return revoke(ARGV[2]) and 1 or 0
