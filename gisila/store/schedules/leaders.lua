-- Reply: the leader of the beats in code, and of the mirrored beats
--include schedules/_records
return call('MGET', lock_key('code'), lock_key('resources'))
