-- ARGV: workflow, 'start' or 'drop', depth (as for an enqueue), events (1 or 0)
-- Reply: what was decided first, by anyone; 1 if there is more to do
--include tasks/_staging
local workflow = ARGV[2]
local stored = call('HGET', prefix .. STAGING, workflow)
if not stored then return {call('GET', prefix .. RECEIPT .. workflow) or 'drop', 0} end
make_room(0)
local decision = tonumber(stored) and ARGV[3] or stored
return {decision, resolve_staged(workflow, decision, tonumber(ARGV[4]), ARGV[5] == '1') and 1 or 0}
