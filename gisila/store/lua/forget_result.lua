-- ARGV: id
--include history_keys
return call('DEL', prefix .. RESULT .. ARGV[2], prefix .. RUN .. ARGV[2])
