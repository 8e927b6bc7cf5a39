#!lua flags=allow-oom
-- For tests: move the queue's clock forward, without ending the leases of living workers.
-- Takes:   duration
-- Returns: 1
-- Uses: listed, receipts, signals

return once(function()
  set_meta('skipped', (meta.skipped or 0) + args.duration)
  set_meta('pulse', meta.pulse and meta.pulse + args.duration)
  for _, target in ipairs({ key.leases, key.declarations }) do
    for _, member in ipairs(call('ZRANGEBYSCORE', target, now, '+inf')) do
      call('ZINCRBY', target, args.duration, member)
    end
  end
  wake_a_worker()
  publish('schedules', {})
  return 1
end)
