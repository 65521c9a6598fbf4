-- A long chain's later steps wait in a list, as '<ids> <JSON>', so that no message carries more than the next one.
-- Such a message's body is followed by lines: the list's id, and then any steps to add to it. See workflow.py.
-- A body has no newline of its own, since all of it comes from the JSON encoder.

-- The body alone, with its next step.
local function with_next_step(text, newline)
  local key, steps = prefix .. SEQUEL .. string.sub(text, newline + 1, newline + 32), {}
  for step in string.gmatch(string.sub(text, newline + 33), '[^\n]+') do steps[#steps + 1] = step end
  call_all('RPUSH', key, steps)
  return string.sub(text, 1, newline - 1) .. ',"then":[' .. string.match(call('LPOP', key) or ' ', ' (.*)') .. ']'
end
