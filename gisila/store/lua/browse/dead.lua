-- ARGV: 'times'; or 'heads', ids...
-- Reply: id, time, id, time..., newest first; or the letters up to their tracebacks, for as many ids as 4 MiB allow
if ARGV[2] == 'times' then return call('ZREVRANGE', prefix .. DEAD, 0, -1, 'WITHSCORES') end
local heads, bytes = {}, 0
for i = 3, #ARGV do
  local letter = call('HGET', prefix .. LETTERS, ARGV[i]) or ''
  local stop = string.find(letter, '},"at":', 1, true)
  local head = string.sub(letter, 1, (stop or 1) - 1)
  heads[#heads + 1] = string.sub(head, 1, (string.find(head, ',"traceback":"', 1, true) or 0) - 1)
  bytes = bytes + #letter
  if bytes > 4 * 1024 * 1024 then break end
end
return heads
