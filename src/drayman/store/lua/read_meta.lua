#!lua flags=no-writes
-- Read the settings and the clock of a queue.
-- Returns: the meta fields and `now`, as a MessagePack map
-- Uses: queue

meta.now = now
return cmsgpack.pack(meta)
