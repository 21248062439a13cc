-- The members of a breaker. Member in internal/state documents the fields.
--
-- A member is two fields. m:<instance> is "seen_at,epoch,failing_from,probe_failure|window", which the first
-- release reads too. v:<instance> is "vote,hold,cut_off,young,permits,ahead,failed_alone,successes_seen,
-- clean_at,worst|connections", and each connection is "client,stream,until,declaration;".
-- No bucket of the window has a bad_percent above worst, so a healthy member's window need not be added up.
local step = require('step')
local record = require('record')
local window = require('window')
local ballots = require('ballots')
local rules = require('rules')
local digits = require('digits')
local b = record.breaker
local value = digits.value
local text = digits.text

local NO_BALLOT = '0:0:'
local BLANK_CORE = '0,0,0,0|'
local BLANK_EXTRA = NO_BALLOT .. ',' .. NO_BALLOT .. ',0,0,0,0,0,0,0,0|'
local EXTRA = '^([^,]*),([^,]*),(%d),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+)|'

-- DEPARTED stands for every instance that has left. No instance's name is escaped to this.
local members = { DEPARTED = '%FFdeparted' }
local edited = {}

-- Voids what a member said before the circuit last closed.
local function current(m)
  if m.epoch ~= b.epoch then
    m.epoch = b.epoch
    m.failing_from = 0
    m.probe_failure = 0
    m.window = ''
  end
  if m.extra_epoch ~= b.epoch then
    m.extra_epoch = b.epoch
    m.cut_off = 0
    m.young = 0
    m.permits = 0
    m.ahead = 0
  end
  return m
end

-- Reads a member from its two fields, either of which may be missing.
function members.parse(instance, core, extra)
  local _, core_end, seen_at, epoch, failing_from, probe_failure =
    string.find(core or BLANK_CORE, '^(%d+),(%d+),(%d+),(%d+)|')
  local _, extra_end, vote, hold, cut_off, young, permits, ahead, failed_alone, successes_seen, clean_at, worst =
    string.find(extra or BLANK_EXTRA, EXTRA)
  local m = {
    instance = instance, stored_extra = extra, seen_at = value[seen_at], epoch = value[epoch],
    failing_from = value[failing_from], probe_failure = value[probe_failure],
    window = string.sub(core or '', core_end + 1),
    vote = vote, hold = hold, young_cast = value[young], extra_epoch = ballots.stamp[vote],
    cut_off = value[cut_off], young = value[young], permits = value[permits], ahead = value[ahead],
    failed_alone = value[failed_alone], successes_seen = value[successes_seen], clean_at = value[clean_at],
    worst = value[worst], connections = {},
  }
  local connections = string.sub(extra or '', extra_end + 1)
  for client, stream, ends, declaration in string.gmatch(connections, '([^,]+),(%d+),(%d+),(%d+);') do
    m.connections[#m.connections + 1] =
      { client = client, stream = value[stream], ends = value[ends], declaration = value[declaration] }
  end
  return current(m)
end

-- Returns a member to change, or nil if there is none.
function members.find(instance)
  if edited[instance] then
    return current(edited[instance])
  end
  local stored = redis.call('HMGET', step.key, 'm:' .. instance, 'v:' .. instance)
  if not (stored[1] or stored[2]) then
    return nil
  end
  b.members = b.members + (stored[1] and 0 or 1)
  edited[instance] = members.parse(instance, stored[1], stored[2])
  return edited[instance]
end

-- Returns a member to change, and whether it is new. Past the limit it is one that is not kept and has no vote.
function members.edit(instance)
  local m = members.find(instance)
  if m then
    return m, false
  end
  m = members.parse(instance)
  if b.members < step.max_members then
    b.members = b.members + 1
    edited[instance] = m
  end
  return m, true
end

-- Sets the number of the failed probe that a member answers for, or 0.
function members.set_probe_failure(m, probe_failure)
  if edited[m.instance] then
    b.suspects = b.suspects + (probe_failure > 0 and 1 or 0) - (m.probe_failure > 0 and 1 or 0)
  end
  m.probe_failure = probe_failure
end

-- Adds calls to a member's window.
function members.count(m, c)
  m.window = window.add(m.window, step.policy.window, window.BUCKETS, c)
  m.worst = math.max(m.worst, window.bad_percent(c.successes, c.failures, c.slow))
end

-- A replica of the first release adds to the window and leaves worst behind, until the recount.
local function is_far_from_failing(m)
  local p = step.policy
  return b.recount == 0 and (p.failure_percent == 0 or m.worst < p.failure_percent)
    and (p.slow_call == 0 or p.slow_percent == 0 or m.worst < p.slow_percent)
end

-- Returns the marks of the rules by which a member is failing.
function members.failing_marks(m)
  if m.cut_off == 1 then
    return 'pslo'
  elseif step.adaptive then
    return m.ahead > 0 and 'p' or ''
  elseif m.failing_from == 0 and is_far_from_failing(m) then
    return ''
  end
  local marks = ''
  local sum = window.without_young(window.sum(m.window), m.young)
  m.worst = sum.worst
  for _, rule in ipairs(rules) do
    if rule.fails(sum, m) and not string.find(marks, rule.mark, 1, true) then
      marks = marks .. rule.mark
    end
  end
  return marks
end

local function young_ballot(vote)
  return string.match(vote, '^%d+:%d+:') .. 'y'
end

-- Replaces a member's two ballots in the totals.
function members.set_ballots(m, vote, hold)
  if vote ~= m.vote then
    ballots.add(m.vote, -1)
    ballots.add(vote, 1)
  end
  if m.young ~= m.young_cast or m.young > 0 and vote ~= m.vote then
    ballots.add(young_ballot(m.vote), -m.young_cast)
    ballots.add(young_ballot(vote), m.young)
  end
  if hold ~= m.hold then
    ballots.add(m.hold, -1)
    ballots.add(hold, 1)
  end
  m.vote = vote
  m.hold = hold
  m.young_cast = m.young
end

-- Works out a member's ballots from what it has reported. The vote ends by latest, if that is given.
function members.cast(m, latest)
  if not edited[m.instance] then
    return
  end
  local held_until = 0
  local declares = false
  for _, connection in ipairs(m.connections) do
    if connection.ends > step.now then
      held_until = math.max(held_until, connection.ends)
      declares = declares or connection.declaration == b.declaration and b.declaration > 0
    end
  end
  local failing = members.failing_marks(current(m))
  local departed = m.instance == members.DEPARTED
  -- Instances that left while all was well soon have nothing to say about the present.
  local length = departed and failing == '' and math.floor(step.vote_length / 3) or step.vote_length
  -- Rounding keeps the number of different ballots small.
  local slot = math.max(1, math.floor(step.vote_length / window.BUCKETS))
  local ends = math.min(math.floor((m.seen_at + length) / slot) * slot, latest or math.huge)
  local calls = m.cut_off == 1 or m.window ~= '' and value[string.match(m.window, '^%d+')] > step.now - length
  local marks = 'v' .. (calls and 'c' or '') .. (departed and 'x' or held_until > 0 and 'k' or '') .. failing
  members.set_ballots(m, ballots.make(ends, b.epoch, marks),
    held_until > 0 and ballots.make(held_until, b.declaration, declares and 'hd' or 'h') or NO_BALLOT)
end

function members.remove(m)
  members.set_probe_failure(m, 0)
  m.young = 0
  members.set_ballots(m, NO_BALLOT, NO_BALLOT)
  edited[m.instance] = nil
  b.members = b.members - 1
  record.drop({ 'm:' .. m.instance, 'v:' .. m.instance })
end

-- Writes the members that were changed.
function members.save()
  for instance, m in pairs(edited) do
    record.put('m:' .. instance, text[m.seen_at] .. ',' .. text[m.epoch] .. ',' .. text[m.failing_from] .. ','
      .. text[m.probe_failure] .. '|' .. m.window)
    local extra = m.vote .. ',' .. m.hold .. ',' .. text[m.cut_off] .. ',' .. text[m.young_cast] .. ',' .. text[m.permits]
      .. ',' .. text[m.ahead] .. ',' .. text[m.failed_alone] .. ',' .. text[m.successes_seen] .. ',' .. text[m.clean_at]
      .. ',' .. text[m.worst] .. '|'
    for _, c in ipairs(m.connections) do
      extra = extra .. c.client .. ',' .. text[c.stream] .. ',' .. text[c.ends] .. ',' .. text[c.declaration] .. ';'
    end
    if extra ~= m.stored_extra then
      record.put('v:' .. instance, extra)
    end
  end
  edited = {}
  record.flush()
end

return members
