-- Ends claims: stores the outcome of an attempt, if its claim is still the current one.
-- Uses: finish

local CRASH_BUDGET = 3
local HISTORY_LINES, HISTORY_BYTES = 20, 65536
local UNKNOWN_TASK_GRACE = 3600 * 1000000

local function add_history(job, outcome, error_json)
  local history = (call('HGET', key.history, job.id) or '') .. string.format(
    '[%d,"%s",%.0f,%.0f,"%s",', job.attempts, outcome, job.started or now, now,
    string.sub(job.token, 1, WORKER_WIDTH)) .. (error_json or 'null') .. ']\n'
  local starts, at = {}, 1
  while at <= #history do
    starts[#starts + 1] = at
    at = string.find(history, '\n', at, true) + 1
  end
  local first = math.max(1, #starts - HISTORY_LINES + 1)
  while first < #starts and #history - starts[first] >= HISTORY_BYTES do
    first = first + 1
  end
  call('HSET', key.history, job.id, string.sub(history, starts[first]))
end

-- Frees the claim's slot. Returns whether the claim may still decide what becomes of the job.
local function end_claim(job, token)
  local entry = token .. job.id
  local group, decides = job.notes.group, true
  if is_current(job, token) then
    defer('ZREM', key.active, entry)
  elseif call('ZREM', key.active, entry) == 0 then
    return false
  else
    -- Either the job was cancelled as it ran, or its state is damaged and the claim still counts.
    group = call('HGET', key.stopping, entry)
    decides = not group
    if decides then
      job.token, job.attempts = token, math.max(1, job.attempts)
    else
      defer('HDEL', key.stopping, entry)
    end
  end
  if group and group ~= '' then
    free_group_slot(group)
  end
  return decides
end

local function refund_attempt(job)
  job.attempts = job.attempts - 1
end

-- For a job that was claimed but never ran.
local function restore_unstarted(job)
  refund_attempt(job)
  job.started = false
  if job.notes.expires then
    defer('ZADD', key.expiring, job.notes.expires, job.id)
  end
end

local settlers = {}

function settlers.completed(job, outcome)
  if outcome.text then
    defer('HSET', key.results, job.id, outcome.text)
  end
  tally_run_time(outcome.took)
  finish(job, 'completed')
end

function settlers.failed(job, outcome)
  add_history(job, 'failed', outcome.text)
  finish(job, 'failed', outcome.reason)
end

function settlers.retrying(job, outcome)
  add_history(job, 'failed', outcome.text)
  tally('retried')
  announce('retrying', job, outcome.reason)
  delay_until(job, now + outcome.delay)
end

function settlers.snoozed(job, outcome)
  add_history(job, 'snoozed')
  refund_attempt(job)
  local instant = now + outcome.delay
  if outcome.hold == 'queue' then
    set_meta('held', math.max(meta.held or 0, instant))
    line_up(job)
  elseif outcome.hold == 'group' and job.notes.group then
    hold_group(job.notes.group, instant)
    line_up(job)
  else
    delay_until(job, instant)
  end
end

function settlers.returned(job)
  add_history(job, 'returned')
  refund_attempt(job)
  line_up(job)
end

function settlers.unstarted(job)
  restore_unstarted(job)
  line_up(job)
end

function settlers.unknown(job, outcome)
  local since = job.notes.unknown_since or now
  local left = since + (meta.unknown_task_grace or UNKNOWN_TASK_GRACE) - now
  tally('unknown')
  restore_unstarted(job)
  if left <= 0 then
    finish(job, 'failed', outcome.reason)
  else
    note(job, 'unknown_since', since)
    delay_until(job, now + math.min(math.max(1000000, math.floor((now - since) / 4)), 60000000, left))
  end
end

-- Only a job that had a process to itself is surely the cause, so only such a job is failed.
function settlers.crashed(job, outcome, was_alone)
  local crashes = (job.notes.crashes or 0) + 1
  note(job, 'crashes', crashes)
  add_history(job, 'crashed', outcome.text)
  tally('stalled')
  announce('stalled', job, outcome.reason)
  refund_attempt(job)
  if crashes >= CRASH_BUDGET and (was_alone or outcome.alone) then
    finish(job, 'failed', 'crashed its process ' .. crashes .. ' times: ' .. outcome.reason)
  else
    line_up(job)
  end
end

local function settle_one(job, token, outcome)
  if not end_claim(job, token) then
    return false
  end
  local notes, kind = job.notes, outcome.kind
  local was_alone = notes.alone
  if notes ~= NO_NOTES then
    notes.alone = nil
    if kind ~= 'unknown' and kind ~= 'unstarted' then
      notes.expires, notes.unknown_since = nil, nil
    end
  end
  settlers[kind](job, outcome, was_alone)
  return true
end

-- Returns {position, verdict, ...} for each outcome that was not stored as given:
-- 'lost' if its claim was no longer current, 'failed' if it used up a budget.
local function settle(outcomes)
  local ids, jobs, group_names, verdicts = {}, {}, {}, {}
  for i, outcome in ipairs(outcomes) do
    ids[i] = outcome.id
  end
  for i, packed in ipairs(get_each(key.states, ids)) do
    jobs[i] = decode(ids[i], packed) or new_job(ids[i], 0, hex(now))
    group_names[#group_names + 1] = jobs[i].notes.group
  end
  preload_groups(group_names)
  for i, outcome in ipairs(outcomes) do
    local verdict
    if not settle_one(jobs[i], outcome.token, outcome) then
      verdict = 'lost'
    elseif jobs[i].state == 'failed' and outcome.kind ~= 'failed' then
      verdict = 'failed'
    end
    if verdict then
      verdicts[#verdicts + 1] = i
      verdicts[#verdicts + 1] = verdict
    end
  end
  return verdicts
end

-- Ends a worker's claims with one outcome, and its lease with the last of them.
-- Adds {id, name, attempt, state} for each to `report`. Returns whether claims remain.
local function end_lease(worker, outcome, report)
  local from, to = starting_with(worker)
  local limit = BATCH / 2
  local entries = call('ZRANGEBYLEX', key.active, from, to, 'LIMIT', 0, limit)
  for _, entry in ipairs(entries) do
    local job = load_listed(string.sub(entry, TOKEN_WIDTH + 1))
    local attempt = job.attempts
    if settle_one(job, string.sub(entry, 1, TOKEN_WIDTH), outcome) then
      report[#report + 1] = { job.id, name_of(job.id), attempt, job.state }
    end
  end
  if #entries < limit then
    call('ZREM', key.leases, worker)
  end
  return #entries == limit
end
