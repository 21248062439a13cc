-- The state machine. It mirrors Circuit in internal/state, which documents the fields.
local step = require('step')
local history = require('history')
local labels = require('labels')
local window = require('window')
local throttle = require('throttle')
local b = require('record').breaker

local RAMP_MIN_RATE = 10

local circuit = {}

-- Adds an event to the history, and returns it.
function circuit.log(to, cause, e)
  local event = history.add(to, cause, e)
  step.events[#step.events + 1] = event
  step.changed = true
  return event
end

local function is_busy(calls, span)
  return calls * 1000 >= RAMP_MIN_RATE * span
end

-- The only function that changes the state.
function circuit.move(to, cause, e)
  if b.state == 'closed' and not e.note then
    e.labels = labels.of_window()
  end
  local event = circuit.log(to, cause, e)
  if to == 'closed' then
    b.down_since = 0
    b.busy = 0
    b.trip = ''
    b.window = ''
    labels.empty_window()
    b.run = 0
    b.run_since = 0
    b.retry_after = 0
    b.retry_after_at = 0
    b.cut_off_at = 0
    b.suspects = 0
    b.epoch = b.epoch + 1
  elseif b.state == 'closed' then
    b.down_since = step.now
    b.busy = is_busy(window.volume(window.sum(b.window)), step.policy.window) and 1 or 0
    b.trip = event
  end
  b.transitions = b.transitions + 1
  b.generation = step.token .. string.format('%d', b.transitions)
  b.state = to
  b.since = step.now
  b.ends_at = 0
  b.ramp = 0
  b.leases = ''
  b.probe_successes = 0
  throttle.begin(0)
end

-- Whether calls other than leased probes are made in this state.
function circuit.admits()
  return b.state == 'closed' or throttle.share() > 0
end

function circuit.reset(cause, note)
  circuit.move('closed', cause, { note = note })
  b.cooldown = 0
  b.healthy_at = 0
  throttle.forget_ceiling()
end

-- Sets an override that lasts for length, or for ever if that is 0.
function circuit.force(to, length, note)
  if b.forced == 1 and b.state == to then
    circuit.log(to, 'forced', { note = note })
  else
    circuit.move(to, 'forced', { note = note })
  end
  b.forced = 1
  b.note = note
  b.ends_at = length > 0 and step.now + length or 0
end

-- The id of the standing override that the breaker is under, or nil. It is kept in
-- the note, so that an override that a replica of the first release sets replaces it.
function circuit.standing_id()
  return b.forced == 1 and string.match(b.note, '^{"standing":"(%w+)"') or nil
end

function circuit.has_own_override()
  return b.forced == 1 and not circuit.standing_id()
end

function circuit.end_override(cause, note)
  b.forced = 0
  b.note = ''
  if b.state == 'open' then
    circuit.move('half_open', cause, { note = note })
  else
    circuit.reset(cause, note)
  end
end

function circuit.expire_override()
  local id = circuit.standing_id()
  circuit.end_override('override_expired', id and '{"standing":"' .. id .. '"}' or '')
end

-- Makes the changes that only need time to pass.
function circuit.advance()
  if b.ends_at > 0 and step.now >= b.ends_at and throttle.share() == 0 then
    if b.forced == 1 then
      circuit.expire_override()
    else
      circuit.move('half_open', 'cooldown_ended', {})
    end
  end
  if b.ramp > 0 and step.now >= b.since + b.ramp then
    b.ramp = 0
    step.changed = true
  end
end

local function cooldown_floor()
  return b.retry_after_at > step.now - step.policy.window and b.retry_after or 0
end

function circuit.note_retry_after(wait)
  if wait > 0 and wait >= cooldown_floor() then
    b.retry_after = wait
    b.retry_after_at = step.now
  end
end

function circuit.open(cause, evidence)
  local p = step.policy
  local cap = math.max(p.max_cooldown, p.cooldown)
  local base = p.cooldown
  if b.state == 'half_open' or step.now < b.healthy_at then
    base = math.min(math.max(base, math.floor(b.cooldown * math.max(100, p.backoff) / 100)), cap)
  end
  local spread = math.floor(base * p.jitter_percent / 100)
  local low = math.max(1, base - spread)
  local high = math.min(base + spread, cap)
  evidence.cooldown = math.max(low + math.floor((high - low) * step.random / 10000), math.min(cooldown_floor(), cap))
  circuit.move('open', cause, evidence)
  b.cooldown = base
  b.ends_at = step.now + evidence.cooldown
  b.retry_after = 0
  b.retry_after_at = 0
end

function circuit.recover()
  local p = step.policy
  local outage = step.now - b.down_since
  local ramp = 0
  if b.busy == 1 or is_busy(window.sum(b.window).refused, math.min(p.window, outage)) then
    ramp = math.min(p.ramp, outage)
  end
  circuit.move('closed', 'probe_succeeded', {})
  b.ramp = ramp
  b.healthy_at = step.now + ramp + p.window
end

return circuit
