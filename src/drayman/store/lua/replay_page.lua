#!lua flags=allow-oom
-- Replay a page of failed jobs, oldest first.
-- Takes:   after and up_to, as the page before returned them, so that a job which fails again
--          meanwhile is not replayed twice
-- Returns: {count, after, up_to}. after is 0 on the last page.
-- Uses: receipts, needs

return once(function()
  local up_to = args.up_to or math.max(now, meta.ticket or 0)
  local flat = call(
    'ZRANGEBYSCORE', key.failed, '(' .. digits(args.after), up_to, 'WITHSCORES', 'LIMIT', 0, BATCH)
  local count = 0
  for i = 1, #flat, 2 do
    if revive(load_listed(flat[i])) then
      count = count + 1
    end
  end
  return { count, #flat == 2 * BATCH and tonumber(flat[#flat]) or 0, up_to }
end)
