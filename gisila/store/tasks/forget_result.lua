-- ARGV: id
--include history/_keys
return call('DEL', prefix .. RESULT .. ARGV[2], prefix .. RUN .. ARGV[2])
