-- ARGV: 'totals'; or 'pages'; or 'ids' and pages...; or 'summaries' or 'letters', and ids...
-- Reply: for 'totals': how many letters, and how many format 1 dropped
--        for 'pages': page, how many letters, page...
--        for 'ids': a list for each page, newest first
--        otherwise, for as many of the ids as make a megabyte: 0, or its JSON, and for 'letters' its record too
--include tasks/_outcome
local what, reply = ARGV[2], {}
if what == 'totals' then return call('HMGET', prefix .. DEAD_TOTALS, 'letters', 'dropped') end
if what == 'pages' then
  for i, page in ipairs(call('HKEYS', prefix .. PAGES)) do
    reply[2 * i - 1], reply[2 * i] = tonumber(page), call('ZCARD', prefix .. PAGE .. page)
  end
  return reply
end

local room = 1024 * 1024
for i = 3, #ARGV do
  local record = what ~= 'ids' and call('HGET', prefix .. TASKS, ARGV[i])
  if what == 'ids' then
    reply[i - 2] = call('ZREVRANGE', prefix .. PAGE .. ARGV[i], 0, -1)
  elseif not record or head_of(record) ~= IS_DEAD then
    reply[i - 2] = 0
  else
    local header = header_of(record)
    local at = call('HGET', prefix .. PAGES, header.p) + call('ZSCORE', prefix .. PAGE .. header.p, ARGV[i])
    local text = string.format('{"task":"%s","queue":"%s","at":%.0f,', header.task, header.q, at) .. error_of(header) .. '}'
    record = what == 'letters' and whole(ARGV[i], record) or ''
    reply[i - 2], room = {text, record}, room - #text - #record
    if room <= 0 then break end
  end
end
return reply
