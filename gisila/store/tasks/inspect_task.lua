-- ARGV: id
-- Reply: 'finished', result; or 'claimed', message, queue, worker; or 'parked', message, queue; or nil
--include tasks/_find
--include tasks/_large
local id = ARGV[2]
local result = call('GET', prefix .. RESULT .. id)
if result then return {'finished', result} end
local worker, queue, message = find_claimed(id)
if worker then return {'claimed', whole(queue, message), queue, worker} end
queue, message = find_parked(id)
if queue then return {'parked', whole(queue, message), queue} end
