-- Who is a member: instances arrive, leave, and are dropped when they have been silent for long.
-- The field c:<client> is a client's latest report, and is dropped in the same way.
local step = require('step')
local record = require('record')
local window = require('window')
local ballots = require('ballots')
local members = require('members')
local digits = require('digits')
local b = record.breaker

-- How long a connection is believed without news. It is HoldLength in internal/protocol.
local HOLD_LENGTH = 25 * 60000
local MAX_CONNECTIONS = 16
-- How long a healthy instance whose stream broke keeps its place, so that it can reconnect.
local GRACE = 3000
local MAX_AHEAD = 200

local SWEEP_EVERY = 10000
-- Each script sweeps about this many fields, however many there are.
local SWEEP_PAGE = 200
-- A report older than this is refused as late, so its sequence number need not be kept.
local SEQUENCE_MEMORY = 30000

local SMALL_FLEET = 64
local RECOUNT_EVERY = 1000

local membership = { MAX_AHEAD = MAX_AHEAD }

local function find_connection(m, client)
  for i, connection in ipairs(m.connections) do
    if connection.client == client then
      return connection, i
    end
  end
  return nil
end

-- Returns the caller's member, marked as seen unless it is idle, and its connection if it has a stream.
function membership.arrive(instance, client, stream, idle)
  local m, new = members.edit(instance)
  m.seen_at = idle and m.seen_at or step.now
  -- A newcomer may be the box that failed a probe and then crashed, under a new name.
  if new and b.state ~= 'closed' and stream > 0 and ballots.count()('h') > 0 then
    local departed = members.find(members.DEPARTED)
    members.set_probe_failure(m, departed and departed.probe_failure or 0)
  end
  if stream == 0 then
    return m, nil
  end
  local connection = find_connection(m, client)
  if not connection then
    local kept = {}
    for i, other in ipairs(m.connections) do
      kept[#kept + 1] = other.ends > step.now and i > #m.connections - MAX_CONNECTIONS + 1 and other or nil
    end
    connection = { client = client, stream = 0, declaration = 0 }
    kept[#kept + 1] = connection
    m.connections = kept
  end
  connection.stream = math.max(connection.stream, stream)
  connection.ends = math.ceil((step.now + HOLD_LENGTH) / 60000) * 60000
  return m, connection
end

-- Adds a leaving member's evidence to that of all who have left. One that made no call has none.
local function join_departed(m)
  local sum = window.sum(m.window)
  if sum.successes + sum.failures + m.probe_failure == 0 then
    return
  end
  local departed = members.edit(members.DEPARTED)
  sum.started = 0
  sum.ignored = 0
  departed.seen_at = math.max(departed.seen_at, m.seen_at)
  members.count(departed, sum)
  departed.failing_from = m.failing_from
  departed.ahead = m.ahead > 0 and math.min(departed.ahead + m.ahead, MAX_AHEAD) or 0
  members.set_probe_failure(departed, math.max(departed.probe_failure, m.probe_failure))
  members.cast(departed)
end

-- Ends a client's connection, unless it has opened a later stream. Returns the connection if it did.
function membership.leave(instance, client, stream, exited)
  local m = members.find(instance)
  local connection, position = find_connection(m or { connections = {} }, client)
  if not connection or connection.stream > stream or connection.ends <= step.now + GRACE then
    return nil
  end
  local last = true
  for _, other in ipairs(m.connections) do
    last = last and (other == connection or other.ends <= step.now + GRACE)
  end
  -- A failing instance gets no grace, or a box that crashes in a loop would be many votes.
  if last and not exited and members.failing_marks(m) == '' and m.probe_failure == 0 then
    connection.ends = step.now + GRACE
    members.cast(m, connection.ends)
  elseif last then
    local probe_failure = m.probe_failure
    members.remove(m)
    m.probe_failure = probe_failure
  else
    table.remove(m.connections, position)
    members.cast(m)
  end
  if last then
    join_departed(m)
  end
  return connection
end

local function scan(cursor, count)
  local page = redis.call('HSCAN', step.key, cursor, 'MATCH', '[mvc]:*', 'COUNT', string.format('%d', count))
  return page[1], page[2]
end

-- Drops some of the silent members and clients. The members must have been saved.
function membership.sweep()
  if step.now < b.next_sweep then
    return
  end
  local cursor, page = scan(b.sweep_cursor == '' and '0' or b.sweep_cursor, SWEEP_PAGE)
  b.sweep_cursor = cursor == '0' and '' or cursor
  b.next_sweep = cursor == '0' and step.now + SWEEP_EVERY or b.next_sweep
  -- An outage stretches the memory, so that the order of probing survives a cooldown longer than the window.
  local oldest = step.now - step.vote_length - (b.state == 'closed' and 0 or 2 * b.cooldown)
  for i = 1, #page, 2 do
    local kind = string.sub(page[i], 1, 1)
    local time = digits.value[string.match(page[i + 1], '^%d+')]
    if kind == 'c' and time <= step.now - SEQUENCE_MEMORY then
      record.drop({ page[i] })
    elseif kind == 'v' and time <= step.now and ballots.ends[string.match(page[i + 1], ',([^,]*)')] <= step.now
      or kind == 'm' and time <= oldest and redis.call('HEXISTS', step.key, 'v' .. string.sub(page[i], 2)) == 0 then
      local m = members.find(string.sub(page[i], 3))
      if m and m.seen_at <= oldest then
        members.remove(m)
      end
    end
  end
  members.save()
end

-- Returns the count of the ballots, as ballots.count does. If a replica of the first release has
-- changed the members, it first casts every ballot anew. That is slow for a large
-- fleet, so it is done at most once a second, and meanwhile the result is nil.
function membership.count()
  if b.recount == 1 then
    if b.members > SMALL_FLEET and step.now < b.recounted_at + RECOUNT_EVERY then
      return nil
    end
    members.save()
    ballots.clear()
    b.suspects = 0
    local counted = {}
    local cursor = '0'
    repeat
      local next_cursor, page = scan(cursor, 100000)
      for i = 1, #page, 2 do
        local instance = string.sub(page[i], 3)
        if string.sub(page[i], 1, 1) ~= 'c' and not counted[instance] then
          counted[instance] = true
          local m = members.find(instance)
          m.vote = '0:0:'
          m.hold = '0:0:'
          m.worst = 100
          members.cast(m)
          b.suspects = b.suspects + (m.probe_failure > 0 and 1 or 0)
        end
      end
      cursor = next_cursor
    until cursor == '0'
    b.recount = 0
    b.recounted_at = step.now
  end
  return ballots.count()
end

-- Ends a script that changed members.
function membership.save()
  members.save()
  membership.sweep()
  ballots.save()
end

return membership
