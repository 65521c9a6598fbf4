-- Ends a worker's lease, and puts one batch of its tasks back. The worker is forgotten once it holds none.
-- ARGV: worker, only if expired (1 or 0), cause (JSON)
-- Reply: how many went back, and 1 if there are more
--include workers/_recovery
return recover(ARGV[2], ARGV[3] == '1', ARGV[4])
