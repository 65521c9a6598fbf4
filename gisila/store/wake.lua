-- ARGV: wakeup
--include _wakeup
write_despite_maxmemory()
wake(ARGV[2])
