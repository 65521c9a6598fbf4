-- ARGV: id
--include history/_keys
--include tasks/_outcome
local id = resolve(ARGV[2])
call('DEL', prefix .. RUN .. id)
forget_result(id)
