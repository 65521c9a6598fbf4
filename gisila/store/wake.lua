-- ARGV: bell
--include _wakeup
write_despite_maxmemory()
ring(ARGV[2])
