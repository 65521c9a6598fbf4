-- Notes that these tasks have an on_finished hook.
-- ARGV: whether the caller is a worker (1 or 0), tasks...
--include tasks/_notices
write_despite_maxmemory()
mark_format()
for i = 3, #ARGV do
  if ARGV[2] == '1' or not call('ZSCORE', prefix .. LISTENERS, ARGV[i]) then
    call('ZADD', prefix .. LISTENERS, now(), ARGV[i])
  end
end
call('PEXPIRE', prefix .. LISTENERS, LISTENER_KEPT)
