-- Forgets entries that are no longer in the code. Their last runs stay, in case a deploy is rolled back.
-- ARGV: ids...
--include schedules/_records
write_despite_maxmemory()
for i = 2, #ARGV do remove_record(ARGV[i]) end
