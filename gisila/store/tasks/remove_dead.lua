-- Removes dead letters, and queues again those that come with a message.
-- ARGV: JSON list of {id, at, queue, body, dedupe, forget}
-- Reply: how many were removed
--include tasks/_dead
--include tasks/_dedupe
--include tasks/_push
local removed = 0
for _, letter in ipairs(cjson.decode(ARGV[2])) do
  -- A resend must not meet the letter of a replay that has already failed again.
  local stored = call('HGET', prefix .. LETTERS, letter.id)
  if stored and string.find(stored, string.format(',"at":%.0f,"message":', letter.at), 1, true) then
    remove_dead_letter(letter.id)
    removed = removed + 1
    if letter.body then
      for _, id in ipairs(letter.forget) do call('DEL', prefix .. RESULT .. id) end
      if letter.dedupe and not dedupe_holder(letter.dedupe) then hold_dedupe(letter.dedupe, letter.id) end
      push(letter.queue, {letter.body})
    end
  end
end
return removed
