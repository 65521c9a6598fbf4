-- ARGV: revision, pool, catalog (JSON); or an empty revision and a pool to forget
--include workers/_routes
write_despite_maxmemory()
if ARGV[2] ~= '' then
  mark_format()
  return publish(ARGV[2], ARGV[3], '[]', ARGV[4])
end
for name, revision in pairs(read_revisions()) do
  if revision.pool == ARGV[3] then
    forget_revision(name)
    derive_routes(true)
  end
end
