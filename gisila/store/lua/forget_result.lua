-- ARGV: id
return call('DEL', prefix .. RESULT .. ARGV[2])
