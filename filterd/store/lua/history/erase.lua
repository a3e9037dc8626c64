-- Drops messages from the history and the recent excerpts.

for _, id in ipairs(ARGV) do
  drop(HISTORY, id)
  drop(RECENT, id)
end
write_sums()
