#!lua flags=allow-oom
-- Record the format of a queue that has just been added to its namespace's list.
-- Returns: 1. Safe to repeat.
-- Uses: queue

call('HSETNX', key.meta, 'format', FORMAT)
return 1
