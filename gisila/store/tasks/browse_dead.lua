-- ARGV: 'times'; or 'heads', ids...
-- Reply: id, time, id, time..., newest first; or the letters up to their tracebacks, for as many of the ids as fit
--include _portion
if ARGV[2] == 'times' then return call('ZREVRANGE', prefix .. DEAD, 0, -1, 'WITHSCORES') end
local heads = {}
for i = 3, end_of_portion(prefix .. LETTERS, 3) do
  local letter = call('HGET', prefix .. LETTERS, ARGV[i]) or ''
  local stop = string.find(letter, '},"at":', 1, true)
  local head = string.sub(letter, 1, (stop or 1) - 1)
  heads[#heads + 1] = string.sub(head, 1, (string.find(head, ',"traceback":"', 1, true) or 0) - 1)
end
return heads
