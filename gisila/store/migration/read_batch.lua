-- The first items of the first source. They are the same for every caller, until write.lua removes them.
-- Reply: nil if no source is left; or else the token, how many of the batch's records are written, how many items are
--        converted, of how many, the source's kind, queue and cause, and its items: name, score, text, name...
--include migration/_sources
local MOST_ITEMS, MOST_BYTES = 250, 256 * 1024
local source = step == 'convert' and first_source()
if not source then return end

local items, bytes = {}, 0
-- Gives whether there is room for another.
local function add(name, score, text)
  local size = #items
  items[size + 1], items[size + 2], items[size + 3], bytes = name, score, text or '', bytes + #(text or '')
  return bytes < MOST_BYTES
end

if source.kind == 'catalogs' then
  for _, pool in ipairs(call('HKEYS', source.key)) do add(pool, 0, call('HGET', source.key, pool)) end
elseif source.is_list then
  for _, text in ipairs(call('LRANGE', source.key, 0, MOST_ITEMS - 1)) do
    if not add('', 0, text) then break end
  end
else
  local flat = call('ZRANGE', source.key, 0, MOST_ITEMS - 1, 'WITHSCORES')
  for i = 1, #flat, 2 do
    local text = source.texts and call('HGET', source.texts, flat[i])
      or source.kind == 'groups' and call('HGET', prefix .. OLD_JOIN .. flat[i], 'body')
    if not add(flat[i], flat[i + 1], text) then break end
  end
end

local function count(name)
  return tonumber(call('HGET', prefix .. MIGRATION, name) or 0)
end

local token = call('HGET', prefix .. MIGRATION, 'token')
return {token, count('written'), count('converted'), count('total'), source.kind, source.queue, source.cause, items}
