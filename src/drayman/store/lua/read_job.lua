#!lua flags=no-writes
-- Describe one job.
-- Takes:   id
-- Returns: its description, or an empty list if there is no such job
-- Uses: view

local job = load_job(args.id)
return job and describe(job) or {}
