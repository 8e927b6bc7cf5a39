#!lua flags=no-writes
-- Read a page of a job's inputs ('i') or saved steps ('s').
-- Takes:   birth, kind; start, how many the pages before held
-- Returns: {entries, total}, the entries without their birth and kind
-- Uses: queue

local prefix = args.birth .. args.kind
local total = call('ZLEXCOUNT', key.parts, starting_with(prefix))
local first = call('ZLEXCOUNT', key.parts, '-', '(' .. prefix)
local entries, bytes = {}, 0
-- Any entry may be a megabyte, so they are fetched a few at a time.
while args.start + #entries < total and #entries < 2 * BATCH and bytes < BATCH_BYTES do
  local at = args.start + #entries
  local few = call('ZRANGE', key.parts, first + at, first + math.min(at + 10, total) - 1)
  for _, entry in ipairs(few) do
    entries[#entries + 1] = string.sub(entry, #prefix + 1)
    bytes = bytes + #entry
  end
end
return { entries, total }
