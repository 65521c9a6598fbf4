-- ARGV: event
--include events
write_despite_maxmemory()
emit(ARGV[2])
