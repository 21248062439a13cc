-- The frame around every breaker script: load, advance, act, save, publish.
--
-- The reply is a flat list of strings: status, the server's time, the view, the
-- script's result, 1 if the name should be indexed again, the number of events,
-- those events, then field and value pairs. Status is ok, late, missing, forced or changed.
local step = require('step')
local record = require('record')
local policy = require('policy')
local circuit = require('circuit')
local leases = require('leases')
local throttle = require('throttle')
local steer = require('steer')
local standing = require('standing')
local b = record.breaker

local IDLE_LIFETIME = 24 * 3600 * 1000
-- The index lives in another slot, and a failover can lose its entry alone.
local INDEX_EVERY = 10 * 60 * 1000
-- How long the members of a breaker that was lost take to notice, and rejoin.
local REJOIN_TIME = 3000
-- How long a new config file takes to reach every replica.
local FILE_SPREAD = 3000
local PAST_WINDOWS = 8

local operation = {}

local function view()
  local function until_time(time)
    return math.max(0, time - step.now)
  end
  -- Adaptive leases are not published, so a client must not wait to hear that one has ended.
  local probe_in = (b.leases == '' or step.adaptive) and 0 or leases.free_in(leases.load())
  return string.format('%s|%d|%s|%s|%d|%d|%d|%d|%d|%d|%s|%s|%s|%d', step.name, b.version, b.generation, b.state, b.forced,
    until_time(b.ends_at), b.ramp, until_time(b.since + b.ramp), probe_in,
    b.down_since > 0 and step.now - b.down_since or 0, b.declared, b.live, throttle.view(),
    circuit.standing_id() and 1 or 0)
end

-- Records a change of the config file's policy. For a moment replicas disagree
-- on the file, so a quick return to the earlier one is not yet believed.
local function note_file(first_sight)
  if step.file == b.file or step.file == b.file_before and step.now < b.file_at + FILE_SPREAD then
    return
  end
  if not first_sight then
    circuit.log(b.state, 'policy_file', { note = '{"detail":"' .. step.file .. '"}' })
    b.file_before = b.file
    b.file_at = step.now
  end
  b.file = step.file
end

-- Starts or stops the adaptive controller, to suit the policy and the state.
-- Reports steer it otherwise, and in a silence there are none.
local function follow_mode()
  if not step.adaptive then
    throttle.clear()
  elseif b.forced == 0 and (not circuit.admits() or b.state == 'open' and throttle.is_silent()) then
    steer.run()
  end
end

-- Notes a change of the window's length in past_windows, as "until,length;", newest first.
-- A bucket does not hold its own length, and the chart needs it.
local function note_window()
  if b.charted_window > 0 and b.timeline ~= '' then
    local edits = { string.format('%d,%d;', step.now, b.charted_window) }
    for edit in string.gmatch(redis.call('HGET', step.key, 'past_windows') or '', '[^;]+;') do
      edits[#edits + 1] = #edits < PAST_WINDOWS and edit or nil
    end
    record.put('past_windows', table.concat(edits))
  end
  b.charted_window = step.policy.window
end

-- A standing override does not keep an idle breaker, since it covers the name all the same.
local function is_kept()
  return circuit.has_own_override() or b.live ~= ''
end

local function save(created, was_kept, passive)
  local kept = is_kept()
  if created or step.changed then
    -- Starting from the time keeps versions rising across a wipe.
    b.version = math.max(b.version + 1, step.now)
    b.notice = (kept or b.forced == 1 or b.state ~= 'closed' or b.ramp > 0) and b.version or 0
  end
  local index = step.now >= b.next_index
  b.next_index = index and step.now + INDEX_EVERY or b.next_index
  b.at = step.now
  if b.charted_window ~= step.policy.window then
    note_window()
  end
  record.save()
  if kept then
    redis.call('PERSIST', step.key)
  elseif was_kept or not passive then
    redis.call('PEXPIRE', step.key, IDLE_LIFETIME)
  end
  return index
end

function operation.reply(status, text, result, index)
  local reply = { status, string.format('%d', step.clock), text or '', result or '', index and '1' or '0',
    string.format('%d', #step.events) }
  for _, event in ipairs(step.events) do
    reply[#reply + 1] = event
  end
  return reply
end

-- Runs act, which returns a result and a status; either may be nil.
-- Options: passive, for a read, which must not keep a breaker alive; generation, for one that was lost.
function operation.run(act, options)
  if step.clock > step.deadline then
    return operation.reply('late')
  end
  local created = b.state == ''
  if created then
    if not step.create then
      return operation.reply('missing')
    end
    b.state = 'closed'
    b.since = step.now
    b.generation = options.generation or step.token
    b.roll_full_at = options.generation and step.now + REJOIN_TIME or 0
  end
  -- The first release's scripts keep no ballots. Each of them sets indexed_at when it
  -- finds none, so clearing that field tells us whenever one has run.
  if b.indexed_at > 0 then
    b.indexed_at = 0
    b.recount = 1
  end
  local was_kept = is_kept()
  policy.resolve()
  note_file(b.next_index == 0)
  follow_mode()
  circuit.advance()
  standing.follow()
  follow_mode()
  local result, status = act()
  follow_mode()
  throttle.save()

  -- A read that finds nothing due writes nothing, so it works on a Redis that is full.
  local index = false
  if step.changed or record.stepped_back or not options.passive then
    index = save(created, was_kept, options.passive)
  end

  local text = view()
  local reply = operation.reply(status or 'ok', text, result, index)
  record.describe(reply)
  if step.changed then
    redis.call('PUBLISH', step.channel, 'v' .. text)
  end
  return reply
end

return operation
