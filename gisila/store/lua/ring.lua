-- ARGV: bell
--include bell
write_despite_maxmemory()
ring(ARGV[2])
