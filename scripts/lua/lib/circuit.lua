-- The state machine, and window mode's cooldown and ramp. internal/store/README.md describes the fields.
local request = require('request')
local history = require('history')
local labels = require('labels')
local window = require('window')
local b = require('record').breaker

-- Below this many calls a second a ramp would only refuse calls for nothing.
local RAMP_MIN_RATE = 10
-- It is UnlearnedStuck in internal/state.
local UNLEARNED_STUCK = 10000
-- Every client is told of a longer wait, which is not worth it for less than this.
local NEGLIGIBLE_WAIT = 100

local circuit = {}

-- Adds an event to the history, and returns it.
function circuit.log(to, cause, e)
  local event = history.add(to, cause, e)
  request.events[#request.events + 1] = event
  request.changed = true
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
    b.locally_open_at = 0
    b.suspects = 0
    b.epoch = b.epoch + 1
  elseif b.state == 'closed' then
    b.down_since = request.now
    b.busy = is_busy(window.volume(window.sum(b.window)), request.policy.window) and 1 or 0
    b.trip = event
  end
  b.transitions = b.transitions + 1
  b.generation = request.token .. string.format('%d', b.transitions)
  b.state = to
  b.since = request.now
  b.ends_at = 0
  b.ramp = 0
  b.leases = ''
  b.probe_successes = 0
  b.newly_stuck = 0
end

-- When a running call counts as stuck.
function circuit.stuck_after()
  local given = request.policy.hang_after
  return given > 0 and given or b.stuck_after > 0 and b.stuck_after or UNLEARNED_STUCK
end

function circuit.reset(cause, note)
  circuit.move('closed', cause, { note = note })
  b.cooldown = 0
  b.healthy_at = 0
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
  b.ends_at = length > 0 and request.now + length or 0
end

-- The id of the standing override that the breaker is under, or nil.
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
  if b.ends_at > 0 and request.now >= b.ends_at then
    if b.forced == 1 then
      circuit.expire_override()
    elseif request.adaptive then -- the wait that the dependency asked for is over
      b.ends_at = 0
      request.changed = true
    else
      circuit.move('half_open', 'cooldown_ended', {})
    end
  end
  if b.ramp > 0 and request.now >= b.since + b.ramp then
    b.ramp = 0
    request.changed = true
  end
end

local function cooldown_floor()
  return b.retry_after_at > request.now - request.policy.window and b.retry_after or 0
end

function circuit.note_retry_after(wait)
  if wait > 0 and wait >= cooldown_floor() then
    b.retry_after = wait
    b.retry_after_at = request.now
  end
end

function circuit.open(cause, evidence)
  local p = request.policy
  local cap = math.max(p.max_cooldown, p.cooldown)
  local base = p.cooldown
  if b.state == 'half_open' or request.now < b.healthy_at then
    base = math.min(math.max(base, math.floor(b.cooldown * math.max(100, p.backoff) / 100)), cap)
  end
  local spread = math.floor(base * p.jitter_percent / 100)
  local low = math.max(1, base - spread)
  local high = math.min(base + spread, cap)
  evidence.cooldown = math.max(low + math.floor((high - low) * request.random / 10000), math.min(cooldown_floor(), cap))
  circuit.move('open', cause, evidence)
  b.cooldown = base
  b.cooldown_cause = cause
  b.ends_at = request.now + evidence.cooldown
  b.retry_after = 0
  b.retry_after_at = 0
end

-- Makes an outage last for as long as a call that began before it was asked to wait.
function circuit.prolong(wait)
  local ends_at = request.now + math.min(wait, math.max(request.policy.max_cooldown, request.policy.cooldown))
  if b.state == 'half_open' and not request.adaptive then
    circuit.note_retry_after(wait)
    circuit.open('probe_failed', {})
  elseif ends_at > math.max(b.ends_at + NEGLIGIBLE_WAIT, request.now) then
    b.ends_at = ends_at
    request.changed = true
  end
end

function circuit.recover()
  local p = request.policy
  local outage = request.now - b.down_since
  local ramp = 0
  if b.busy == 1 or is_busy(window.sum(b.window).refused, math.min(p.window, outage)) then
    ramp = math.min(p.ramp, outage)
  end
  circuit.move('closed', 'probe_succeeded', {})
  b.ramp = ramp
  b.healthy_at = request.now + ramp + p.window
end

return circuit
