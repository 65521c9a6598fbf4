-- Reply: how many schedules, how many of them are resources, whether those are suspended, the paused ids
--include schedules/_keys
return {
  call('HLEN', prefix .. POSITIONS),
  call('HLEN', prefix .. ENTRIES),
  call('HEXISTS', prefix .. BEAT_META, 'suspended'),
  call('SMEMBERS', prefix .. HELD_SCHEDULES),
}
