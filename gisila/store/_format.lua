-- While a migration is under way, the format is '1 to 2', which format 1's scripts take for a newer one.
if stored_format and stored_format ~= FORMAT then
  local is_older = (tonumber(string.match(stored_format, '^%d+') or '') or math.huge) < tonumber(FORMAT)
  return redis.error_reply((is_older and 'GISILA_OLDER ' or 'GISILA_NEWER ') ..
    prefix .. '* is stored in format ' .. stored_format .. ' and this release reads ' .. FORMAT)
end
