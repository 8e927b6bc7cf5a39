#!lua flags=allow-oom
-- Read how jobs ended, and ask to be told on the `results` channel about those that have not.
-- Takes:   ids
-- Returns: {state, result or reason} for each of the first ids, as many as fit in a few megabytes.
--          The state of a job that does not exist is 'missing'. Safe to repeat.
-- Uses: jobs

local endings, bytes = {}, 0
for i, id in ipairs(args.ids) do
  local job, text = load_job(id), nil
  if job and job.state == 'completed' then
    text = call('HGET', key.results, id)
  elseif job and HAS_ENDED[job.state] then
    text = job.notes.reason
  elseif job and not job.notes.awaited then
    note(job, 'awaited', true)
    save(job)
  end
  endings[i] = { job and job.state or 'missing', text or '' }
  bytes = bytes + #endings[i][2]
  if bytes > BATCH_BYTES then
    break
  end
end
commit()
return endings
