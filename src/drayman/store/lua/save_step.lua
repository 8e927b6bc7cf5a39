#!lua flags=allow-oom
-- Save the result of a step, for later attempts of the same job.
-- Takes:   id, token; text, the step's name and result
-- Returns: 1, or 0 if the claim is no longer current
-- Uses: receipts, jobs

return once(function()
  local job = load_job(args.id)
  if not is_current(job, args.token) then
    return 0
  end
  defer('ZADD', key.parts, '0', birth_of(job) .. 's' .. hex(next_ticket()) .. args.text)
  note(job, 'has_parts', true)
  save(job)
  return 1
end)
