-- ARGV names fields of a hash from `first` on. Gives the index of the last whose value this script should read:
-- Lua copies and hashes all that it reads, so it stops once they make a megabyte.
local function end_of_portion(key, first)
  local room = 1024 * 1024
  for i = first, #ARGV do
    room = room - call('HSTRLEN', key, ARGV[i])
    if room <= 0 then return i end
  end
  return #ARGV
end
