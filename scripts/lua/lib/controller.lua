-- Adaptive mode's controller. It steers one number, the calls a second that the whole fleet may make.
-- docs/adaptive.md explains it. It knows nothing of Redis, members or clients, and its times are seconds.
--
-- Its memory is an object (lib/object.lua), which it shares with lib/evidence.lua and lib/alarm.lua:
--   rate, why, trickling   what the fleet is held to, or 0 while it is free; the sign that last cut it; 1 in an outage
--   noise                  the failed share that load does not cause
--   traffic, since         the calls a second before the trouble, and when that began
--   capacity, measured     what the dependency was last seen to serve, or 0; for how long that was seen
--   gain                   the latest rise past the capacity, as a share of it
--   fragile                from 0 to 1, how badly the dependency has lately taken a small excess
--   cuts, settled_at       the cuts since the last clean step, and when the last will have taken hold
--   peak, fell_at          the goodput when calls were last quick, and since when it has been far less
--   on_trial               while a cut is testing whether load causes the latency, that latency
--   low_good, low_bad      the latest calls that were made at far less than the capacity
--   sent, served, latency  what the last step measured
--   wanted_at              when a call last went without a permit
local evidence = require('evidence')
local alarm = require('alarm')

local max = math.max
local min = math.min
local sqrt = math.sqrt

-- The trickle balances calls lost to probing against calls lost to a late return. It stops thinning after ten minutes.
local TRICKLE = 0.7
local LONGEST_OUTAGE = 600
-- After a success the trickle is at least this, until so many more calls have succeeded than failed, or none more.
local TRIAL_RATE = 8
local TRIAL_CALLS = 3
-- An overloaded dependency that gets only the trickle succeeds again within this time.
local OVERLOAD_LINGERS = 3
-- A return starts at this share of the traffic, and is multiplied by this at each clean step.
local FIRST_SHARE = 0.1
local QUICK_CLIMB = 3
-- So many successes in a step show how a return is going, though a large fleet has yet to spend all its permits, or report on them.
local AMPLE_CALLS = 100

local STEP = 0.4
local STEP_CALLS = 6
-- After a cut, a dependency's own measure of its load takes at least this long to fall.
local SETTLE = 0.2
-- A rate rests just under the capacity, and then rises by a little more each step.
local RESTING = 0.98
local FIRST_GAIN = 0.03
local FIRST_CALLS = 0.3
local GAIN_GROWTH = 1.6
-- Near the capacity it is at most this many times what is being served.
local LEAD = 1.4
-- A sturdy dependency is cut to this share of its capacity. A fragile one is cut deeper, and rests lower.
local CUT_TO = 0.92
local FRAGILE_CUT = 0.45
local FRAGILE_REST = 0.08
local FRAGILE_MEMORY = 0.85

-- A backlog is drained to this many times the calls that would be running with no queue, in about this time.
local SHORT_QUEUE = 1.2
local DRAIN_TIME = 0.7
local DEEPEST_DRAIN = 0.25
-- Successes that fall to this share of their peak while calls stay slow are a reason to doubt the queue.
local FALLEN = 0.6
-- So many calls at a low rate show the failures that load does not cause.
local LOW_CALLS = 20
-- This share of failures is always put down to luck. A rate that triples meets an overload with far more, so it can forgive more.
local LEAST_NOISE = 0.01
local LEAST_NOISE_IN_RETURN = 0.05

local OF_AN_INCIDENT = {
  'trickling', 'capacity', 'gain', 'fragile', 'cuts', 'settled_at', 'low_good', 'low_bad', 'woke', 'peak', 'fell_at',
}

local controller = {}

local function trickle(c, now)
  local traffic = max(c.traffic, 0.1)
  return min(max(traffic / 3, 0.5), TRICKLE * sqrt(traffic / min(max(1, now - c.since), LONGEST_OUTAGE)))
end

local function set_rate(c, now, rate)
  c.rate = rate
  c.ahead = 0
  c.throttling = 0
  c.run = 0
  c.on_trial = 0
  evidence.begin_step(c, now)
end

local function begin_trouble(c, now)
  if c.rate == 0 then
    c.since = now
    c.traffic = max(c.traffic, c.started / max(1, now - c.step_at))
  end
end

-- Lets the fleet go, and forgets the incident.
function controller.free(c, now)
  for _, name in ipairs(OF_AN_INCIDENT) do
    c[name] = 0
  end
  c.sent = c.traffic
  set_rate(c, now, 0)
  return 'closed'
end

-- Falls to the trickle.
function controller.stop(c, now, why)
  begin_trouble(c, now)
  c.why = why
  c.trickling = 1
  c.behind = 0
  c.settled_at = 0
  set_rate(c, now, trickle(c, now))
  return 'open'
end

local function start_return(c, now)
  c.trickling = 0
  -- If even the trickle mostly failed, this may be a lucky moment, and no capacity is learned before a clean step.
  c.cuts = c.bad > c.good and 1 or 0
  c.gain = 0
  c.wanted_at = now
  local unknown = max(2 * c.rate, min(TRIAL_RATE, max(1, c.traffic)), FIRST_SHARE * c.traffic)
  set_rate(c, now, c.capacity > 0 and max(c.capacity / 2, min(c.rate, c.capacity)) or unknown)
  return 'half_open'
end

-- Takes over a circuit that something else has opened, or made half-open. forced says that an override opened it.
function controller.resume(c, now, open, forced)
  local since = c.since
  controller.stop(c, now, forced and 'forced' or c.why ~= 0 and c.why ~= 'forced' and c.why or 'failure_percent')
  c.since = open and since > 0 and since or now
  return open or start_return(c, now)
end

-- Judges nothing until a wait that the dependency asked for is over.
function controller.pause(c, ends)
  c.settled_at = max(c.settled_at, ends)
end

local function cut(c, now, why, rate, settle)
  if rate <= trickle(c, now) and why ~= 'backlog' then
    c.capacity = c.capacity > TRIAL_RATE and c.capacity or 0 -- so few successes may have been luck
    return controller.stop(c, now, why)
  end
  c.why = why
  c.cuts = c.cuts + 1
  c.gain = 0
  c.wanted_at = now
  c.settled_at = settle > 0 and now + settle or 0
  set_rate(c, now, max(rate, trickle(c, now)))
  return 'half_open'
end

-- Cuts to what is being served, less what drains the backlog; and further, the longer the backlog stays.
local function drain(c, now, fleet, at_most)
  local unqueued = c.capacity * c.usual
  local backlog = fleet.running - SHORT_QUEUE * unqueued - sqrt(unqueued) - 0.5
  local rate = (c.capacity - backlog / max(DRAIN_TIME, 2 * c.usual, 3 * fleet.lag)) * 0.9 ^ max(0, c.cuts - 2)
  c.fragile = 1
  return cut(c, now, 'backlog', min(at_most, max(rate, DEEPEST_DRAIN * c.capacity)), 0)
end

-- A dependency with a queue is never idle, so its successes measure its capacity, unless calls are timing out.
-- Those stay in its queue, unseen, so then the rate may only fall.
local function answer_queue(c, now, step, fleet, failing)
  local memory = evidence.goodput_memory(c)
  local serving = max(c.goodput, min(step.served, 1.5 * c.goodput))
  c.measured = min(c.cuts == 0 and memory or c.measured, 3 * memory) + step.span
  if c.capacity == 0 or c.cuts == 0 and serving > c.capacity then
    c.capacity = serving
  elseif not failing and c.lingering == 0 then
    c.capacity = c.capacity + (step.served - c.capacity) * step.span / c.measured
  end
  return drain(c, now, fleet, failing and 0.7 * c.rate or math.huge)
end

-- Whether successes have fallen with the rate while calls stayed slow. Either the capacity has fallen too, or there is no queue.
local function doubts_queue(c, now, step, slow)
  if not slow or c.peak == 0 then
    c.peak = max(c.goodput, c.capacity)
  end
  local draining = c.good > 1.5 * c.started + sqrt(c.good)
  local fallen = slow and not draining and c.goodput <= max(FALLEN * c.peak, 1.1 * trickle(c, now))
  c.fell_at = not fallen and 0 or c.fell_at > 0 and c.fell_at or now
  return fallen and now - c.fell_at > 1 + step.latency / 2
end

-- A queue that is sent half of what it serves is gone within twice its wait.
local function begin_trial(c, now, step, fleet)
  local wait = max(step.latency, fleet.running / max(c.goodput, 1))
  local to = cut(c, now, 'backlog', min(c.rate, c.goodput / 2), 2 * wait + fleet.lag)
  c.on_trial = step.latency
  return to
end

local function end_trial(c, now, step, slow)
  if slow and step.latency > FALLEN * c.on_trial then -- load is not the cause
    evidence.learn_latency(c, step, 1)
    return controller.free(c, now)
  end
  c.cuts = 0
  c.peak = 0
  return set_rate(c, now, max(c.capacity, c.rate))
end

local function answer_failures(c, now, step, fleet)
  local rate
  c.peak = 0
  if c.cuts == 0 and c.goodput * evidence.goodput_memory(c) >= STEP_CALLS / 2 then
    c.capacity = c.goodput / (1 - c.noise)
    c.fragile = c.fragile * FRAGILE_MEMORY
    rate = min(c.rate, c.capacity) * (CUT_TO - FRAGILE_CUT * c.fragile)
  else
    -- Either the dependency has served next to nothing, or the last cut was not enough.
    c.capacity = c.cuts == 0 and 0 or 0.9 * c.capacity
    c.fragile = c.capacity > 0 and step.failed > 0.3 and 1 or c.fragile
    rate = c.rate * max(c.capacity > 0 and 0.5 or 0, 0.7 * (1 - step.failed))
  end
  return cut(c, now, 2 * c.throttled > c.bad and 'throttled' or 'failure_percent', rate, fleet.lag + max(c.usual, SETTLE))
end

-- Failures that go on at a low rate are not caused by load. Under failure_percent, they are the new usual.
local function learn_noise(c, step, fleet)
  if c.capacity > 0 and c.rate > c.capacity / 2 or c.rate > c.traffic / 2 and c.traffic > 2 * TRIAL_RATE then
    c.noise = c.noise - max(0, c.noise - step.failed) * min(0.5, step.judged / (4 * LOW_CALLS))
    return
  end
  local kept = max(0, 1 - step.judged / (2 * LOW_CALLS))
  c.low_good = c.low_good * kept + c.good
  c.low_bad = c.low_bad * kept + c.bad
  local share = c.low_bad / (c.low_good + c.low_bad)
  if c.low_good + c.low_bad >= LOW_CALLS then
    c.noise = share * 100 < 0.9 * fleet.percent and share or 0
  end
end

local function is_returning_well(c)
  return c.capacity == 0 and c.good >= AMPLE_CALLS
end

local function demand(c, step)
  return max(c.traffic, (c.started + c.refused) / step.span)
end

-- Climbs quickly far below the capacity, slowly near it, and quickly again once it is far behind.
local function climb(c, now, step, resting, clean)
  local rate = c.rate * (clean and QUICK_CLIMB or 1.5)
  if c.capacity > 0 and c.rate < 0.99 * resting then
    rate = min(4 * c.rate, resting)
  elseif c.capacity > 0 then
    -- With few calls a step is long and a small rise is lost in it, so each goes further.
    local steps = min(2, max(1, step.span / max(STEP, c.usual)))
    c.gain = c.gain == 0 and max(FIRST_GAIN, FIRST_CALLS / max(STEP_CALLS, step.judged)) or c.gain * GAIN_GROWTH ^ steps
    rate = c.rate + c.capacity * c.gain
  end
  -- The successes must keep up, or a queue would be deep before it showed.
  local lead = c.capacity > 0 and min(max(LEAD, c.goodput / c.capacity), QUICK_CLIMB) or QUICK_CLIMB
  local proven = lead * ((c.capacity > 0 and (c.goodput + step.served) / 2 or step.served) + c.excused / step.span)
  if is_returning_well(c) then
    proven = max(proven, QUICK_CLIMB * c.rate * min(1, (c.good + c.excused) / max(1, c.started)))
  end
  rate = min(rate, max(1.05 * c.rate, resting, proven / (1 - c.noise)))
  if is_returning_well(c) and rate >= 2 * demand(c, step) then
    return controller.free(c, now)
  end
  return set_rate(c, now, rate)
end

local function review_limit(c, now, fleet)
  if now < c.settled_at or c.settled_at > c.step_at then
    return evidence.begin_step(c, now)
  end
  local step = evidence.measure(c, now)
  local luck = step.judged * max(c.noise, c.capacity > 0 and LEAST_NOISE or LEAST_NOISE_IN_RETURN)
  local failing = c.bad >= 2 and (c.bad > luck + 2.5 * sqrt(luck) + 1 or step.failed * 100 >= fleet.percent and c.bad > 2 * luck)
  local resting = c.capacity * (RESTING - FRAGILE_REST * c.fragile)
  local shortest = max((c.capacity == 0 or c.rate < resting / 2) and 0 or STEP, c.usual,
    is_returning_well(c) and min(fleet.lag, STEP) or fleet.lag)
  local enough = step.judged >= STEP_CALLS or c.good > 0 and step.span > max(1, 2 * c.usual) * (c.good > 1 and 1 or 2)
  if not (failing and step.span > c.usual / 2 or enough and step.span >= shortest) then
    return nil
  end

  c.latency = step.latency
  local slow = step.slowness > math.log(SHORT_QUEUE) + step.doubt or c.timed == 0 and c.why == 'backlog' and c.cuts > 0
  local unqueued = max(c.goodput, step.sent) * c.usual
  -- Calls that time out in a queue are part of it. Stuck ones that quick calls are passing are left over from a hang.
  local running = fleet.running - (step.latency < fleet.stuck_after / 2 and fleet.stuck or 0)
  local queued = slow and running > SHORT_QUEUE * unqueued + sqrt(unqueued) + 0.5
  if not queued then
    learn_noise(c, step, fleet)
  end
  if failing and not queued then
    return answer_failures(c, now, step, fleet)
  elseif c.on_trial > 0 and not failing then
    return end_trial(c, now, step, slow)
  elseif doubts_queue(c, now, step, slow and not failing and c.lingering == 0) then
    return begin_trial(c, now, step, fleet)
  elseif queued then
    return answer_queue(c, now, step, fleet, failing)
  end
  local clean = step.failed < 0.1 + c.noise
  c.cuts = (clean or c.capacity > 0) and 0 or c.cuts
  evidence.learn_latency(c, step, step.slowness < -2.5 * step.doubt and 0.2 or 0)
  -- Refusals under a limit far above the demand are old news, or have another cause.
  if c.denied > 0 or c.refused > 0 and c.rate < QUICK_CLIMB * demand(c, step) then
    c.wanted_at = now
    return climb(c, now, step, resting, clean)
  elseif now - c.wanted_at >= max(1, 3 * c.usual) then
    return controller.free(c, now)
  end
  return evidence.begin_step(c, now)
end

local function review_trickle(c, now, fleet)
  if c.behind * 100 >= TRIAL_CALLS * fleet.percent then
    c.latency = evidence.measure(c, now).latency
    return start_return(c, now)
  end
  c.since = c.woke == 1 and now or c.since
  if now - c.step_at > OVERLOAD_LINGERS + 4 * c.latency then -- this is an outage, so the capacity may be anything by its end
    c.capacity = 0
  end
  c.rate = c.behind > 0 and max(4 * trickle(c, now), min(TRIAL_RATE, c.traffic)) or trickle(c, now)
  return nil
end

-- Acts on the evidence, and returns the state that the circuit should be in, or nil if that is as it was. fleet has:
--   running, overtaken   the calls that are running; those of them that later calls have overtaken
--   stuck, stuck_after   those of them that are stuck, and the time after which a call is
--   percent, lag         failure_percent; the time between a client's reports
--   some_are_well        whether some members succeed steadily
--   agreed               a function that says whether a quorum of the members is failing
function controller.review(c, now, fleet)
  if c.woke == 2 then
    return controller.free(c, now)
  elseif c.trickling == 1 then
    return review_trickle(c, now, fleet)
  elseif c.rate > 0 then
    return review_limit(c, now, fleet)
  end
  local sign, serving = alarm.check(c, now, fleet)
  if not sign then
    return nil
  end
  begin_trouble(c, now)
  if sign == 'backlog' then
    c.capacity = serving
    c.measured = STEP
    c.goodput = serving
    return drain(c, now, fleet, math.huge)
  end
  c.goodput = min(c.goodput, serving)
  return cut(c, now, sign, CUT_TO * serving, fleet.lag + (sign == 'throttled' and 1 or c.usual))
end

return controller
