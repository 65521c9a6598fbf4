-- ARGV: the epoch and the stamp of the last look
-- Reply: epoch, stamp, the ids that changed since (all of them in another epoch)
--include schedules/_changes
local epoch = current_epoch()
local since = epoch == ARGV[2] and '(' .. ARGV[3] or '-inf'
local stamp = tonumber(call('HGET', prefix .. BEAT_META, 'stamp') or 0)
return {epoch, stamp, call('ZRANGEBYSCORE', prefix .. CHANGED, since, '+inf')}
