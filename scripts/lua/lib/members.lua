-- The members of a breaker. A member is a process, or the REST callers with one instance name,
-- or a pool: the healthy processes whose reports a replica adds up (internal/ingest).
--
-- Each is an object in the field p:<client>, or p:@<instance>:
--   instance, seen_at, sequence   its name; its latest report, and that report's number
--   counted                       1 if it is among b.members. One that has left, or is past the limit, keeps only a sequence
--   stream, held_until, holds     its connection, when that lapses, and the policy in code that it has (lib/code_policy.lua)
--   marks, vote_until, epoch      its vote (lib/votes.lua)
--   R, U, J, D                    its part of the gauges, which lapse with the vote
--   called_at, gap                its latest call, and about the longest that it has lately gone without one
--   failing_from                  0 unless its last call failed; then what b.good_reports is once another succeeds
--   ahead, succeeded              in adaptive mode, how far its failures are ahead (lib/controller.lua); its latest success
--   earned                        1 if it may make one call beyond the trickle (lib/permits.lua)
--   window, bad_at                in window mode, its calls, and its latest that failed or was slow
--   probe_failure, excused_at     the value of b.strikes after it last failed a probe; when that left the circuit half-open
--   pool, clients, voters         1 for a pool; the processes that it stands for, and those of them that have a vote
--   permits                       how many a REST caller has been given
--   own_rate, own_until           the permits a second that it gave itself while disconnected, and until when that is kept
--   turn_at, rejoin_until         until when it has had more than its share of permits (lib/bucket.lua); see lib/permits.lua
local request = require('request')
local record = require('record')
local object = require('object')
local window = require('window')
local votes = require('votes')
local b = record.breaker

local GAUGES = { 'R', 'U', 'J', 'D' }
-- A healthy vote from before any trouble lasts for this many of its member's gaps. So a busy one that has been drained soon has no say.
local GAPS_TO_LAPSE = 4
local GAP_MEMORY = 0.85
-- A replica renews its pool's vote each second, and leaves out the processes whose own have lapsed.
local POOL_VOTE_LENGTH = 3000

-- DEPARTED stands for every process that has left. No instance's name is escaped to this.
local members = { DEPARTED = '%FFdeparted' }
local edited = {}
local was_stored = {}
-- The members whose votes are out of the totals.
local withdrawn = {}

function members.id(client, instance)
  return client ~= '' and client or '@' .. instance
end

-- Adds a member's vote and connection to the totals, or with a sign of -1 takes them out.
local function enter(m, sign)
  if (withdrawn[m] or false) == (sign < 0) then
    return
  end
  withdrawn[m] = sign < 0
  if m.marks ~= 0 then
    votes.add(m.vote_until, m.epoch, m.marks, m.pool == 1 and sign * m.voters or sign)
    for i = 1, m.R + m.U + m.J + m.D > 0 and #GAUGES or 0 do
      votes.add(m.vote_until, 0, GAUGES[i], sign * m[GAUGES[i]])
    end
  end
  votes.add(m.held_until, m.holds, m.holds > 0 and 'hd' or 'h', m.pool == 1 and sign * m.clients or sign)
end

-- Returns a member to change, or nil if there is none. It is out of the totals until members.cast.
function members.find(id)
  local m = edited[id]
  if not m then
    local stored = redis.call('HGET', request.key, 'p:' .. id)
    if not stored then
      return nil
    end
    m = object.decode(stored)
    edited[id] = m
    was_stored[id] = true
  end
  enter(m, -1)
  if m.epoch ~= b.epoch then -- the circuit has closed since
    m.epoch = b.epoch
    m.marks = m.marks ~= 0 and m.instance ~= members.DEPARTED and 'v' or 0
    m.bad_at = 0
    m.probe_failure = 0
    m.window = 0
    m.ahead = 0
    m.earned = 0
    m.permits = 0
    m.J = 0
    m.R = m.sequence > 0 and m.R or 0
    m.failing_from = request.adaptive and m.failing_from or 0
  end
  return m
end

-- Returns a member that this script has already found, and leaves its vote in the totals.
function members.peek(id)
  return edited[id]
end

-- Is members.find for one that may be new.
function members.edit(id, instance)
  local m = members.find(id)
  if not m then
    m = object.wrap({ epoch = b.epoch, gap = request.vote_length })
    edited[id] = m
    withdrawn[m] = true
  end
  m.instance = instance
  return m
end

-- Sets the number of the failed probe that a member answers for, or 0.
function members.set_probe_failure(m, probe_failure)
  if m.counted == 1 then
    b.suspects = b.suspects + (probe_failure > 0 and 1 or 0) - (m.probe_failure > 0 and 1 or 0)
    m.probe_failure = probe_failure
  end
end

-- Gives a member a say, if there is room for it. Returns whether that is new.
-- Only votes take up room, so members that have died or fallen silent keep nobody out.
function members.admit(m)
  local has_place = m.pool == 1 or m.counted == 1 and m.vote_until > request.now or b.members - m.counted < request.max_members
  local counted = (has_place or votes.count('v') < request.max_members) and 1 or 0
  local is_new = counted > m.counted
  if counted == 0 then
    members.set_probe_failure(m, 0)
    b.crowded_at = request.now
  end
  b.members = b.members + counted - m.counted
  m.counted = counted
  return is_new
end

-- Takes a replica's word of a pool, which is Pool in internal/state.
function members.note_pool(m, pool)
  if pool.is == true then
    m.pool = 1
    m.clients = pool.clients
    m.voters = pool.voters
  elseif pool.leaves == true then
    m.succeeded = 1
  end
end

-- Notes that a member has made calls, or been refused.
function members.note_call(m)
  if m.called_at > 0 then
    m.gap = math.floor(math.max(request.now - m.called_at, m.gap * GAP_MEMORY))
  end
  m.called_at = request.now
end

-- Adds calls to a member's window.
function members.count(m, c)
  m.window = window.add(m.window ~= 0 and m.window or '', request.policy.window, window.BUCKETS, c)
  m.bad_at = c.failures + c.slow > 0 and request.now or m.bad_at
end

function members.sum(m)
  return window.sum(m.window ~= 0 and m.window or '')
end

-- Whether a member's last call failed, and another's has succeeded since its failures began.
function members.fails_alone(m)
  return m.failing_from > 0 and m.failing_from <= b.good_reports
end

local function trouble_marks(m, locally_open)
  local marks = (m.failing_from > 0 and 'l' or '') .. (m.U > 0 and 'u' or '')
  if locally_open then
    -- Failures that the service never heard of are no evidence, since the dependency may have healed by now.
    return marks .. ((m.failing_from > 0 or m.U > 0 or m.bad_at > 0) and 'fsoO' or 'o')
  elseif request.adaptive then
    return marks .. (m.ahead > 0 and 'f' or '')
  elseif m.bad_at > request.now - request.policy.window then
    local p = request.policy
    local sum = members.sum(m)
    sum.started = sum.started - m.J
    marks = marks .. (window.reaches(sum, sum.failures, p.failure_percent) and 'f' or '')
      .. (p.slow_call > 0 and window.reaches(sum, sum.slow, p.slow_percent) and 's' or '')
  end
  return marks
end

function members.has_trouble(m)
  return trouble_marks(m, false) ~= ''
end

-- Works out a member's vote from what it has reported, and puts it back in the totals.
function members.cast(m, locally_open)
  m.marks = 0
  if m.counted == 0 then
    m.held_until = 0
    return
  end
  local trouble = trouble_marks(m, locally_open)
  local departed = m.instance == members.DEPARTED
  local length = request.vote_length
  if trouble == '' then
    -- Processes that left while all was well soon have nothing to say about the present.
    length = departed and length / 3 or length
    -- A success beside failing members lasts as long as their votes, or they would win whenever the healthy ones pause.
    if m.pool == 1 then
      length = POOL_VOTE_LENGTH
    elseif not votes.had_mark(request.adaptive and 'O' or 'f') then
      length = math.min(length, math.max(GAPS_TO_LAPSE * m.gap, 1000 + 2 * request.pace))
    end
  end
  -- Rounding keeps the number of different totals small.
  local slot = 2 ^ math.floor(math.log(math.max(1, length / 8)) / math.log(2))
  m.vote_until = math.floor((m.seen_at + length) / slot) * slot
  m.marks = 'v' .. (m.called_at > request.now - request.vote_length and 'c' or '')
    .. (departed and 'x' or m.held_until > request.now and 'k' or '') .. trouble
  enter(m, 1)
end

-- Puts a member back in the totals as it was.
function members.keep(m)
  enter(m, 1)
end

-- Takes away a member's say, and all but its sequence number.
function members.retire(id, m)
  members.set_probe_failure(m, 0)
  b.members = b.members - m.counted
  edited[id] = object.wrap({ instance = m.instance, seen_at = request.now, sequence = m.sequence, stream = m.stream, gap = m.gap })
end

function members.remove(id, m)
  members.retire(id, m)
  edited[id] = nil
  record.drop({ 'p:' .. id })
end

-- Writes the members that were changed. Returns the soonest time from which one of them will have been silent.
function members.save()
  local soonest = math.huge
  for id, m in pairs(edited) do
    if was_stored[id] or m.counted + m.sequence > 0 then
      soonest = math.min(soonest, math.max(m.held_until, m.seen_at))
      record.put('p:' .. id, object.encode(m))
    end
  end
  edited = {}
  record.flush()
  return soonest
end

return members
