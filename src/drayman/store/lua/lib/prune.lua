-- Deletes jobs that have ended, with all that belongs to them.
-- Uses: finish

local KEEP_FOR, KEEP_COUNT = 24 * 3600 * 1000000, 100000

-- A job may have any number of inputs and steps, so they go bit by bit.
-- Returns whether more remain.
local function sweep_litter()
  local budget = 4 * BATCH
  local births = call('SRANDMEMBER', key.litter, BATCH)
  for _, birth in ipairs(births) do
    local from, to = starting_with(birth)
    local count = call('ZLEXCOUNT', key.parts, from, to)
    if count > 0 then
      local first = call('ZLEXCOUNT', key.parts, '-', '(' .. birth)
      call('ZREMRANGEBYRANK', key.parts, first, first + math.min(count, budget) - 1)
    end
    if count > budget then
      return true
    end
    call('SREM', key.litter, birth)
    budget = budget - count
    if budget == 0 then
      return true
    end
  end
  return #births == BATCH
end

local function delete_jobs(ids)
  if #ids == 0 then
    return
  end
  if call('EXISTS', key.parts) + call('EXISTS', key.dependents) > 0 then
    for i, packed in ipairs(get_each(key.states, ids)) do
      local job = decode(ids[i], packed)
      if job and job.notes.has_parts then
        defer('SADD', key.litter, job.notes.birth)
      end
      if job and job.state == 'failed' and job.notes.told then
        outbox.tell(job, 'deleted')
      end
    end
    sweep_litter()
  end
  for _, target in ipairs({ key.jobs, key.states, key.results, key.history }) do
    call('HDEL', target, unpack(ids))
  end
end

local function delete_oldest(target, count)
  if count > 0 then
    local ids = call('ZRANGE', target, 0, count - 1)
    call('ZREMRANGEBYRANK', target, 0, count - 1)
    delete_jobs(ids)
  end
end

-- Completed and cancelled jobs share one limit. Returns whether they are still over it.
local function enforce_count()
  local completed, cancelled = call('ZCARD', key.completed), call('ZCARD', key.cancelled)
  local excess = completed + cancelled - (meta.keep_count or KEEP_COUNT)
  local count = math.min(excess, BATCH)
  if count <= 0 then
    return false
  end
  local of_cancelled = math.max(0, count - completed)
  while of_cancelled < math.min(count, cancelled) do
    local mine = call('ZRANGE', key.cancelled, of_cancelled, of_cancelled, 'WITHSCORES')[2]
    local last = count - of_cancelled - 1
    if tonumber(mine) > tonumber(call('ZRANGE', key.completed, last, last, 'WITHSCORES')[2]) then
      break
    end
    of_cancelled = of_cancelled + 1
  end
  delete_oldest(key.cancelled, of_cancelled)
  delete_oldest(key.completed, count - of_cancelled)
  return excess > count
end

local function enforce_age(target)
  local count = call('ZCOUNT', target, '-inf', now - (meta.keep_for or KEEP_FOR))
  delete_oldest(target, math.min(count, BATCH))
  return count > BATCH
end
