-- The frame around every breaker script: load, advance, act, save, publish.
--
-- The reply is a flat list of strings: status, the server's time, the view, the
-- script's result, 1 if the name should be indexed again, the number of events,
-- those events, then field and value pairs. Status is ok, late, missing, forced or changed.
local request = require('request')
local record = require('record')
local policy = require('policy')
local circuit = require('circuit')
local adaptive = require('adaptive')
local standing = require('standing')
local migration = require('migration')
local b = record.breaker

local IDLE_LIFETIME = 24 * 3600 * 1000
-- The index lives in another slot, and a failover can lose its entry alone.
local INDEX_EVERY = 10 * 60 * 1000
-- How long the members of a breaker that was lost take to notice, and rejoin.
local REJOIN_TIME = 3000
-- How long a new config file takes to reach every replica.
local FILE_SPREAD = 3000

local operation = {}

-- Whether a client may assume all that the view says of any name. It is so for most breakers.
local function is_plain()
  return b.state == 'closed' and b.forced == 0 and b.ramp == 0 and b.live == '' and not string.find(b.declared, 'rate_limit=')
end

local function view()
  local function until_time(time)
    return math.max(0, time - request.now)
  end
  return string.format('%s|%d|%s|%s|%d|%d|%d|%d|%d|%d|%d|%d|%s|%s', request.name, b.version, b.generation, b.state, b.forced,
    until_time(b.ends_at), b.ramp, until_time(b.since + b.ramp), circuit.standing_id() and 1 or 0, is_plain() and 1 or 0,
    b.stuck_after, b.fair_deadline, b.declared, b.live)
end

-- Records a change of the config file's policy. For a moment replicas disagree
-- on the file, so a quick return to the earlier one is not yet believed.
local function note_file(first_sight)
  if request.file == b.file or request.file == b.file_before and request.now < b.file_at + FILE_SPREAD then
    return
  end
  if not first_sight then
    circuit.log(b.state, 'policy_file', { note = '{"detail":"' .. request.file .. '"}' })
    b.file_before = b.file
    b.file_at = request.now
  end
  b.file = request.file
end

-- A standing override does not keep an idle breaker, since it covers the name all the same.
local function is_kept()
  return circuit.has_own_override() or b.live ~= ''
end

local function save(created, was_kept, passive)
  local kept = is_kept()
  if created or request.changed then
    -- Starting from the time keeps versions rising across a wipe.
    b.version = math.max(b.version + 1, request.now)
    b.notice = is_plain() and 0 or b.version
  end
  local index = request.now >= b.next_index
  b.next_index = index and request.now + INDEX_EVERY or b.next_index
  b.written_at = request.now
  record.save()
  if kept then
    redis.call('PERSIST', request.key)
  elseif was_kept or not passive then
    redis.call('PEXPIRE', request.key, IDLE_LIFETIME)
  end
  return index
end

function operation.reply(status, text, result, index)
  local reply = { status, string.format('%d', request.clock), text or '', result or '', index and '1' or '0',
    string.format('%d', #request.events) }
  for _, event in ipairs(request.events) do
    reply[#reply + 1] = event
  end
  return reply
end

-- Runs act, which returns a result and a status; either may be nil.
-- Options: passive, for a read, which must not keep a breaker alive; tidies, for a passive one that writes;
-- generation, for one that was lost.
function operation.run(act, options)
  if request.clock > request.deadline then
    return operation.reply('late')
  end
  local created = b.state == ''
  if created then
    if not request.create then
      return operation.reply('missing')
    end
    b.state = 'closed'
    b.since = request.now
    b.generation = options.generation or request.token
    b.roll_full_at = options.generation and request.now + REJOIN_TIME or 0
  end
  local was_kept = is_kept()
  policy.resolve()
  migration.run()
  note_file(b.next_index == 0)
  adaptive.follow_circuit()
  circuit.advance()
  standing.follow()
  adaptive.follow_circuit()
  local result, status = act()
  adaptive.follow_circuit()
  adaptive.save()

  -- A read that finds nothing due writes nothing, so it works on a Redis that is full.
  local index = false
  if request.changed or record.stepped_back or options.tidies or not options.passive then
    index = save(created, was_kept, options.passive)
  end

  local text = view()
  local reply = operation.reply(status or 'ok', text, result, index)
  record.describe(reply)
  if request.changed then
    redis.call('PUBLISH', request.channel, 'v' .. text)
  end
  return reply
end

return operation
