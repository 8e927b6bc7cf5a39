#!lua flags=no-writes
-- Say which jobs exist.
-- Takes:   ids
-- Returns: 1 or 0 for each
-- Uses: queue

local found = {}
for i, id in ipairs(args.ids) do
  found[i] = call('HEXISTS', key.jobs, id)
end
return found
