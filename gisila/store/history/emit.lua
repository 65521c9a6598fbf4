-- ARGV: event
--include history/_events
write_despite_maxmemory()
emit(ARGV[2])
