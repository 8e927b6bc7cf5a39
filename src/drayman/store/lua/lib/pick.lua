-- Chooses the jobs to start: the highest priority first and, within one, the groups in turn.
-- Jobs with no group take their turn together, as if they were one more group.
-- A pick is a job made from its entry in the line. It has yet to be checked against its state.
-- Uses: groups

local function pick_ungrouped(picks, count)
  local flat = call('ZPOPMIN', key.waiting, count)
  for i = 1, #flat, 2 do
    local entry = flat[i]
    picks[#picks + 1] = new_job(
      string.sub(entry, TICKET_WIDTH + 1), 0 - flat[i + 1], string.sub(entry, 1, TICKET_WIDTH))
  end
end

local function pick_from_group(picks, turn, share, priority)
  local name = string.sub(turn, TICKET_WIDTH + 1)
  local group = open_group(name)
  group.turn = string.sub(turn, 1, TICKET_WIDTH)
  end_turn(group)
  local count, taken = math.min(share, (group_room(group))), 0
  if count == 0 then
    return
  end
  local entries = first_in_group(name, count + 1)
  group.head = rank_in(entries[1], name)
  while taken < count and group.head and priority_in(group.head) == priority do
    taken = taken + 1
    local pick = new_job(string.sub(entries[taken], #name + 4 + RANK_WIDTH), priority,
      ticket_in(group.head))
    pick.notes, pick.entry = { group = name }, entries[taken]
    picks[#picks + 1] = pick
    group.head = rank_in(entries[taken + 1], name)
  end
  group.running = group.running + taken
  if meta.group_rate_count then
    log_starts('g' .. name, taken, meta.group_rate_window)
  end
end

-- Gives a turn to each of the first groups at the top priority. Returns how many it looked at.
local function pick_round(picks, goal, top)
  local room, before = goal - #picks, #picks
  local turns = call('ZRANGEBYSCORE', key.turns, top, top, 'LIMIT', 0, room)
  local names = {}
  for i, turn in ipairs(turns) do
    names[i] = string.sub(turn, TICKET_WIDTH + 1)
  end
  preload_groups(names)
  local ungrouped = call('ZCOUNT', key.waiting, top, top)
  -- With few groups and many slots, several rounds' worth is taken at once.
  local share = math.max(1, math.floor(room / (#turns + math.min(1, ungrouped))))
  local function give_ungrouped_a_turn()
    pick_ungrouped(picks, math.min(share, ungrouped, goal - #picks))
    ungrouped = 0
  end
  local ungrouped_turn, had_ungrouped = hex(meta.ungrouped_turn or 0), ungrouped > 0
  for _, turn in ipairs(turns) do
    if ungrouped > 0 and #picks < goal and ungrouped_turn < string.sub(turn, 1, TICKET_WIDTH) then
      give_ungrouped_a_turn()
    end
    if #picks < goal then
      pick_from_group(picks, turn, math.min(share, goal - #picks), 0 - top)
    end
  end
  if ungrouped > 0 and #picks < goal then
    give_ungrouped_a_turn()
  end
  for i = before + 1, #picks do
    if picks[i].entry then
      defer('ZREM', key.grouped, picks[i].entry)
    end
  end
  place_groups()
  if had_ungrouped and ungrouped == 0 then
    set_meta('ungrouped_turn', next_ticket())
  end
  return #turns
end

local function pick(goal)
  local picks, looked_at = {}, 0
  place_groups()
  -- After a limit is lowered, many groups may turn out to have no room. Leave the rest for later.
  while #picks < goal and looked_at <= goal + BATCH / 2 do
    local top = lowest_score(key.turns)
    if not top then
      pick_ungrouped(picks, goal - #picks)
      break
    end
    local above = call('ZCOUNT', key.waiting, '-inf', '(' .. digits(top))
    if above > 0 then
      pick_ungrouped(picks, math.min(above, goal - #picks))
    else
      looked_at = looked_at + pick_round(picks, goal, top)
    end
  end
  return picks
end
