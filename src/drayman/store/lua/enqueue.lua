#!lua
-- Store jobs, all of them or none.
-- Takes:   entries; to_come, how many more the same call will send after these
-- Returns: {'full', backlog, limit} if they would not fit, or else {'stored', report, has_news}
-- Uses: listed, receipts, admit

return once(function()
  local duplicates, new = find_duplicates(args.entries)
  local adding = new + args.to_come
  if meta.max_backlog and adding > 0 and backlog() + adding > meta.max_backlog then
    return { 'full', backlog(), meta.max_backlog }
  end
  local report = admit(args.entries, duplicates)
  return { 'stored', report, #report > 0 and has_news() or 0 }
end)
