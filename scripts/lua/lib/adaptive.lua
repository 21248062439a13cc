-- Joins the controller to the circuit: it chooses the calls that are evidence, and moves the circuit as the controller says.
--
-- It also tells a failing dependency, which fails for everyone, from sick members, which fail while others succeed.
-- The controller's field "steady" rises when a member succeeds twice running, and falls when its failures and successes mix.
local request = require('request')
local object = require('object')
local circuit = require('circuit')
local controller = require('controller')
local evidence = require('evidence')
local members = require('members')
local votes = require('votes')
local b = require('record').breaker

local STEADY_ENOUGH = 5
local STEADY_CAP = 20
-- So "steady" drifts up only while fewer than one call in five fails.
local STEADY_STRIDE = 4
-- A member that begins to fail says little, since a sick one does so too, once.
local FALLING_SICK = 0.5
-- Under this many calls a second clients report each outcome at once, whatever the pace.
local PROMPT_RATE = 50
local PROMPT_LAG = 0.1

local adaptive = {}
local memory

local function load()
  memory = memory or object.decode(b.controller)
  return memory
end

-- The controller's clock is in seconds.
local function now()
  return request.now / 1000
end

function adaptive.save()
  if memory then
    b.controller = object.encode(memory)
  end
end

-- The calls a second that the controller holds the fleet to, or 0.
function adaptive.rate()
  return request.adaptive and b.state ~= 'closed' and b.forced == 0 and load().rate or 0
end

-- Whether so few calls are made that each outcome is worth a report.
function adaptive.wants_each_outcome()
  return b.state ~= 'closed' and adaptive.rate() < PROMPT_RATE
end

-- Whether the fleet is climbing back, and knows of no capacity.
function adaptive.is_returning()
  return b.state == 'half_open' and adaptive.rate() > 0 and memory.capacity == 0
end

-- Tells the controller that a call went without a permit.
function adaptive.note_denial()
  load().denied = memory.denied + 1
end

-- Brings the controller into step with a circuit that an operator or a policy has changed.
function adaptive.follow_circuit()
  local limited = request.adaptive and b.state ~= 'closed' and b.forced == 0
  if limited and load().rate == 0 then
    controller.resume(memory, now(), b.state == 'open', string.find(b.trip, '^%d+|%a+|%a+|forced|') ~= nil)
    request.changed = request.changed or b.ends_at > 0
    b.ends_at = 0
  elseif not limited and string.find(b.controller, '"rate"', 1, true) and load().rate > 0 then
    controller.free(memory, now())
    if b.state == 'open' and b.forced == 0 and b.ends_at == 0 then -- window mode takes over an outage
      b.ends_at = request.now + request.policy.cooldown
      request.changed = true
    end
  end
end

-- A dependency that has become slower is given twice the time that it last took.
function adaptive.stuck_after()
  return math.max(circuit.stuck_after(), request.policy.hang_after == 0 and 2000 * load().latency or 0)
end

-- Whether some members succeed steadily, so that the fault lies with the others.
function adaptive.some_succeed_steadily()
  local c = load()
  return c.steady >= STEADY_ENOUGH and request.now - b.success_at < math.max(2000 + request.pace, 10000 / math.max(c.traffic, 0.1))
end

local function steadiness(m, n, proven)
  if m.failing_from > 0 then
    return n.good > 0 and -STEADY_STRIDE or 0
  elseif not proven then
    return 0
  end
  return n.good > 0 and n.good - STEADY_STRIDE * n.bad or -FALLING_SICK
end

-- Weighs a member's report, before its outcomes are counted. The last three are from latency.add.
function adaptive.weigh(m, r, timed, seconds, logs)
  local c = load()
  local done = r.successes + r.failures
  local bad = math.min(done, r.failures + r.slow)
  local n = {
    started = r.started, refused = r.held_back, good = done - bad, bad = bad, run = bad == done and bad or r.failure_run,
    throttled = math.min(r.throttled, bad), late = r.late.failures, excused = 0, timed = timed, seconds = seconds, logs = logs,
  }
  -- A success from before the fleet was limited does not show that a member is well.
  local proven = m.succeeded > (c.rate > 0 and 1000 * c.since or 0)
  if done > 0 then
    m.ahead = evidence.member_ahead(c, m.ahead, n, request.policy.failure_percent)
    c.steady = math.max(0, math.min(c.steady + steadiness(m, n, proven), STEADY_CAP))
    m.succeeded = n.good > 0 and request.now or m.succeeded
    m.earned = b.state == 'open' and bad == 0 and 1 or 0
  end
  if n.good == 0 and (members.fails_alone(m) or c.rate > 0 and not proven) and adaptive.some_succeed_steadily() then
    n.excused = n.bad
    n.bad = 0
    n.run = 0
    n.throttled = 0
  elseif b.state ~= 'closed' and r.retry_after_ms > 0 then
    circuit.prolong(r.retry_after_ms)
  end
  n.good = n.good + r.late.successes
  evidence.add(c, now(), n, request.policy.failure_percent)
end

local function move(to, cause, grounds)
  if to == b.state then
    return
  end
  local wait = to ~= 'closed' and math.max(b.ends_at, b.state == 'closed' and b.retry_after_at + b.retry_after or 0) - request.now or 0
  memory.steady = b.state == 'closed' and 0 or memory.steady
  circuit.move(to, cause, grounds)
  circuit.prolong(wait)
end

-- Falls to the trickle, for a reason that the controller does not see.
function adaptive.stop(cause, grounds)
  move(controller.stop(load(), now(), cause), cause, grounds)
end

-- Lets the controller act on what it has seen. agreed says whether a quorum is failing, and adds the counts to the grounds of a trip.
function adaptive.review(agreed)
  if request.policy.failure_percent == 0 and b.state == 'closed' then
    return
  elseif request.now < b.ends_at then
    return controller.pause(load(), b.ends_at / 1000)
  end
  local c = load()
  local running = votes.gauge('R')
  local stuck = votes.gauge('U')
  local grounds = b.state == 'closed' and { calls = c.alarm_good + c.alarm_bad, failures = c.alarm_bad }
    or { calls = c.good + c.bad, failures = c.bad }
  local to = controller.review(c, now(), {
    running = running, overtaken = math.max(0, running - votes.gauge('J') - stuck),
    stuck = stuck, stuck_after = circuit.stuck_after() / 1000,
    percent = request.policy.failure_percent > 0 and request.policy.failure_percent or 100,
    lag = adaptive.wants_each_outcome() and PROMPT_LAG or request.pace / 1000,
    some_are_well = adaptive.some_succeed_steadily(),
    agreed = function() return agreed(grounds) end,
  })
  if to == 'closed' then
    move(to, 'recovered', {})
  elseif to and b.state == 'closed' then
    move(to, c.why, c.why == 'backlog' and { calls = running, slow = running } or grounds)
  elseif to then
    move(to, to == 'open' and 'probe_failed' or 'probe_succeeded', to == 'open' and grounds or {})
  end
end

return adaptive
