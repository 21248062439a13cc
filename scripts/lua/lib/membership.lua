-- Who is a member: processes arrive, leave, and are dropped when they have been silent for long.
local request = require('request')
local record = require('record')
local votes = require('votes')
local members = require('members')
local b = record.breaker

-- How long a connection is believed without news. It is HoldLength in internal/wire.
local HOLD_LENGTH = 25 * 60000
-- A replica reports on its pools at least each minute.
local POOL_HOLD_LENGTH = 90000
-- How long the processes whose streams broke together take to reconnect.
local RECONNECT_TIME = 3000

local SWEEP_EVERY = 10000
-- Each script sweeps about this many fields, however many there are.
local SWEEP_PAGE = 200
-- A report older than this is refused as late, so its sequence number need not be kept.
local SEQUENCE_MEMORY = 30000

local DEPARTED = members.id('', members.DEPARTED)

local membership = {}

function membership.departed()
  local m = members.edit(DEPARTED, members.DEPARTED)
  members.admit(m)
  return m
end

-- Notes that a member has been heard from, through a stream with this number unless that is 0.
function membership.arrive(m, stream, idle)
  m.seen_at = idle and m.seen_at or request.now
  -- A newcomer may be the box that failed a probe and then crashed.
  if members.admit(m) and b.state ~= 'closed' and stream > 0 and b.suspects > 0 and votes.count('h') > 0 then
    local departed = members.find(DEPARTED)
    if departed then
      members.set_probe_failure(m, departed.probe_failure)
      m.excused_at = departed.excused_at
      members.keep(departed)
    end
  end
  if stream > 0 then
    m.stream = math.max(m.stream, stream)
    m.held_until = math.ceil((request.now + (m.pool == 1 and POOL_HOLD_LENGTH or HOLD_LENGTH)) / 60000) * 60000
  end
end

-- Adds a leaving member's evidence to that of all who have left, so that a box which crashes in a loop is one vote.
local function join_departed(m)
  local departed = membership.departed()
  local sum = members.sum(m)
  sum.started = 0
  sum.ignored = 0
  if not request.adaptive then
    members.count(departed, sum)
  end
  departed.seen_at = math.max(departed.seen_at, m.seen_at)
  departed.called_at = math.max(departed.called_at, m.called_at)
  departed.failing_from = m.failing_from
  departed.ahead = m.ahead > 0 and departed.ahead + m.ahead or 0
  members.set_probe_failure(departed, math.max(departed.probe_failure, m.probe_failure))
  departed.excused_at = math.max(departed.excused_at, m.excused_at)
  members.cast(departed)
end

-- Ends a client's membership, unless it has opened a later stream. Returns the member as it was, if it did.
function membership.leave(id, stream, exited)
  local m = members.find(id)
  if not m then
    return nil
  elseif m.counted == 0 or m.stream > stream and not exited then
    members.keep(m)
    return nil
  end
  if m.called_at > 0 or m.probe_failure > 0 then
    join_departed(m)
  end
  if not exited and m.failing_from == 0 and m.called_at > 0 then
    b.rejoined_at = request.now + RECONNECT_TIME
  end
  members.retire(id, m)
  return m
end

-- How long a silent member is kept. An outage stretches it, so that the order of probing survives a cooldown longer than the window.
local function memory()
  return math.max(SEQUENCE_MEMORY, request.vote_length + (b.state == 'closed' and 0 or 2 * b.cooldown))
end

-- Sees that there is a sweep once a member has been silent for long since this time.
local function plan_sweep(silent_from)
  local due = math.max(silent_from + memory(), request.now + SWEEP_EVERY)
  b.next_sweep = due < (b.next_sweep > 0 and b.next_sweep or math.huge) and due or b.next_sweep
end

-- Drops some of the silent members. The others must have been saved.
local function sweep()
  b.next_sweep = b.sweep_cursor ~= '' and b.next_sweep or 0
  local cursor = b.sweep_cursor == '' and '0' or b.sweep_cursor
  local scanned = redis.call('HSCAN', request.key, cursor, 'MATCH', 'p:*', 'COUNT', string.format('%d', SWEEP_PAGE))
  local page = scanned[2]
  b.sweep_cursor = scanned[1] == '0' and '' or scanned[1]
  for i = 1, #page, 2 do
    local held_until = tonumber(string.match(page[i + 1], '"held_until":([^,}]+)') or '0')
    local seen_at = tonumber(string.match(page[i + 1], '"seen_at":([^,}]+)') or '0')
    if held_until <= request.now and seen_at <= request.now - memory() then
      local id = string.sub(page[i], 3)
      members.remove(id, members.find(id))
    else
      plan_sweep(math.max(held_until, seen_at))
    end
  end
end

-- Ends a script that changed members.
function membership.save()
  plan_sweep(members.save())
  if b.sweep_cursor ~= '' or b.next_sweep > 0 and request.now >= b.next_sweep then
    sweep()
  end
  votes.save()
end

return membership
