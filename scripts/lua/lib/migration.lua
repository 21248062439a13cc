-- Brings a breaker's hash from format 1 to format 2, as the first step of whichever script reaches it first.
-- No other code knows format 1's fields.
--
-- Every write in format 1 sets the field "at", which format 2 does not have. So a hash that an old
-- replica writes to again, in its last moments, is migrated again, and what is already in format 2 wins.
local request = require('request')
local record = require('record')
local object = require('object')
local circuit = require('circuit')
local history = require('history')
local window = require('window')
local members = require('members')
local votes = require('votes')
local adaptive = require('adaptive')
local b = record.breaker

local GONE = {
  'at', 'ballots', 'throttle', 'cut_off_at', 'recount', 'recounted_at', 'indexed_at', 'sweep_at', 'census_at', 'census_gap',
  'timeline', 'timeline_labels', 'charted_window', 'past_windows',
}
-- Places in the list of integers that was the field throttle. Its demand is calls in 1,000 seconds.
local PAUSE_UNTIL = 5
local DEMAND = 21
local HANG = 25
local USUAL = 26

local migration = {}

local function numbers(text)
  local list = {}
  for digits in string.gmatch(text or '', '%d+') do
    list[#list + 1] = tonumber(digits)
  end
  return object.wrap(list)
end

-- An instance was "m:" with "seen_at,epoch,failing_from,probe_failure|window", and
-- perhaps "v:" with "vote,hold,locally open,_,_,ahead in hundredths,...|" and "client,stream,until,declaration;" for each process.
local function convert_member(id, instance, old, connection)
  if old['p:' .. id] then
    return
  end
  local head, calls = string.match(old['m:' .. instance], '^([^|]*)|(.*)')
  local core = numbers(head)
  local extra = numbers(string.match(old['v:' .. instance] or '', '^[^,]*,[^,]*,([^|]*)'))
  local current = core[2] == b.epoch
  local m = members.edit(id, instance)
  members.admit(m)
  m.seen_at = core[1]
  m.sequence = numbers(old['c:' .. id])[2]
  m.stream = connection[1]
  m.held_until = connection[2]
  m.holds = connection[3]
  if current then
    m.failing_from = core[3]
    members.set_probe_failure(m, core[4])
    m.ahead = extra[4] / 100
    m.called_at = tonumber(string.match(calls, '^%d+') or '0')
    local sum = window.sum(calls)
    m.bad_at = sum.failures + sum.slow > 0 and m.called_at or 0
    m.window = not request.adaptive and calls ~= '' and calls or 0
  end
  members.cast(m, current and extra[1] == 1)
end

-- Each process of an instance becomes a member, with all of the instance's evidence.
local function convert_instance(instance, old)
  local connections = string.match(old['v:' .. instance] or '', '|(.*)') or ''
  for client, connection in string.gmatch(connections, '([^,]+),([^;]+);') do
    convert_member(client, instance, old, numbers(connection))
  end
  if connections == '' then
    convert_member(members.id('', instance), instance, old, numbers(''))
  end
end

-- Returns the fields that it has replaced.
local function convert_members(old)
  local replaced = {}
  local instances = {}
  local clients = {}
  b.members = 0
  b.suspects = 0
  for field, value in pairs(old) do
    local kind, name = string.match(field, '^([mvcp]):(.*)')
    if kind == 'p' then
      local m = object.decode(value)
      b.members = b.members + m.counted
      b.suspects = b.suspects + (m.epoch == b.epoch and m.probe_failure > 0 and 1 or 0)
    elseif kind then
      replaced[#replaced + 1] = field
      instances[#instances + 1] = kind == 'm' and name or nil
      clients[#clients + 1] = kind == 'c' and name or nil
    end
  end
  for _, instance in ipairs(instances) do
    convert_instance(instance, old)
  end
  -- "c:" was "time,sequence". With it, a report that is resent across the upgrade counts once.
  for _, client in ipairs(clients) do
    local latest = numbers(old['c:' .. client])
    local m = members.find(client) or members.edit(client, '')
    m.sequence = math.max(m.sequence, latest[2])
    m.seen_at = m.counted == 1 and m.seen_at or latest[1]
    members.keep(m)
  end
  members.save()
  votes.save()
  b.next_sweep = request.now
  return replaced
end

-- A lease had 0, or 1 once it had lapsed, in the place of its member.
local function convert_leases()
  local kept = {}
  for id, expires, member, instance in string.gmatch(request.adaptive and '' or b.leases, '([^,;]+),(%d+),([^,;]*),([^;]*);') do
    if member ~= '1' then
      kept[#kept + 1] = string.format('%s,%s,%s,%s;', id, expires, member == '0' and members.id('', instance) or member, instance)
    end
  end
  b.leases = table.concat(kept)
end

-- The calls a second in the window, for a breaker that was in window mode only by default.
local function window_demand(written_at)
  local oldest = written_at
  local calls = 0
  for bucket in string.gmatch(b.window, '[^;]+') do
    local n = numbers(bucket)
    oldest = n[1]
    calls = calls + math.max(n[2] + n[3], n[5] - n[6]) + n[7]
  end
  return calls * 1000 / math.max(1000, written_at - oldest)
end

local function convert_controller(old)
  local throttle = numbers(old.throttle)
  if b.stuck_after == 0 then
    b.stuck_after = throttle[HANG]
    b.fair_deadline = throttle[USUAL]
  end
  if request.adaptive and b.controller == '' then
    local traffic = throttle[DEMAND] > 0 and throttle[DEMAND] / 1000 or window_demand(tonumber(old.at))
    b.controller = object.encode({ traffic = traffic, since = b.down_since / 1000 })
  end
  if request.adaptive and b.state ~= 'closed' and b.forced == 0 then
    -- Format 1 gave an adaptive circuit a cooldown too, which would now be taken for a Retry-After.
    b.ends_at = 0
    adaptive.follow_circuit()
    circuit.prolong(throttle[PAUSE_UNTIL] - request.now)
  end
end

-- The timeline was in the window's form, and a bucket was a third of a window long.
local function convert_timeline(old)
  if not old.timeline or old.series or old.older_series then
    return
  end
  local periods = {}
  for bucket in string.gmatch(old.timeline, '[^;]+') do
    local n = numbers(bucket)
    periods[#periods + 1] = string.format('%d,%d,%d,%d,%d,0,%s;', n[1], math.floor(request.policy.window / 3), n[2], n[3], n[7],
      string.match(old.timeline_labels or '', string.format('%d', n[1]) .. ':([^;]*)') or '')
  end
  record.put('older_series', table.concat(periods))
end

-- The first release kept operators' actions in the history alone.
local function find_last_actions(old)
  for serial = math.max(0, b.events - record.history_length), b.events - 1 do
    history.note_if_action(old[string.format('h:%d', serial % record.history_length)] or '')
  end
end

-- Migrates the hash if it needs it. The policy must have been resolved.
function migration.run()
  if not redis.call('HGET', request.key, 'at') then
    return
  end
  local old = {}
  local all = redis.call('HGETALL', request.key)
  for i = 1, #all, 2 do
    old[all[i]] = all[i + 1]
  end
  record.drop(convert_members(old))
  record.drop(GONE)
  find_last_actions(old)
  convert_leases()
  convert_timeline(old)
  convert_controller(old)
  b.locally_open_at = math.max(b.locally_open_at, tonumber(old.cut_off_at or '0'))
  request.changed = true
end

return migration
