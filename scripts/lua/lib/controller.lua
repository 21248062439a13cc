-- Adaptive mode's controller. It steers one number, the calls a second that the whole fleet may make.
-- docs/adaptive.md explains it. It knows nothing of Redis, members or clients, and its times are seconds.
--
-- Its memory is an object (lib/object.lua), which it shares with lib/evidence.lua and lib/alarm.lua:
--   rate, why, trickling   what the fleet is held to, or 0 while it is free; the sign that last cut it; 1 in an outage
--   usual, noise           the latency and the failed share that load does not cause
--   traffic, since         the calls a second before the trouble, and when that began
--   capacity, gain         what the dependency was last seen to serve, or 0; the latest rise past it, as a share of it
--   fragile                from 0 to 1, how badly the dependency has lately taken a small excess
--   cuts, settled_at       the cuts in a row, and when the last will have taken hold
--   peak, worst, halved_at since calls were last quick: the goodput then, the longest latency, and when the rate fell to half of it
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
-- It is at most this many times what is being served.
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
local LATENCY_DOUBT = 0.5
-- A queue that is sent half of what it serves is gone within twice its wait.
local HELP_LATENCIES = 2.5
-- So many calls at a low rate show the failures that load does not cause.
local LOW_CALLS = 20
local LEAST_NOISE = 0.01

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
  for _, name in ipairs({ 'trickling', 'capacity', 'gain', 'fragile', 'cuts', 'settled_at', 'low_good', 'low_bad', 'woke', 'peak' }) do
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
  c.cuts = 0
  c.gain = 0
  c.wanted_at = now
  set_rate(c, now, max(2 * c.rate, min(TRIAL_RATE, max(1, c.traffic)), c.capacity > 0 and c.capacity / 2 or FIRST_SHARE * c.traffic))
  return 'half_open'
end

-- Takes over a circuit that something else has opened, or made half-open.
function controller.resume(c, now, open)
  local since = c.since
  controller.stop(c, now, c.why ~= 0 and c.why or 'failure_percent')
  c.since = open and since > 0 and since or now
  return open or start_return(c, now)
end

-- Judges nothing until a wait that the dependency asked for is over.
function controller.pause(c, ends)
  c.settled_at = max(c.settled_at, ends)
end

local function cut(c, now, why, rate, settle)
  if rate <= trickle(c, now) and why ~= 'backlog' then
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
local function drain(c, now, fleet)
  local unqueued = c.capacity * c.usual
  local backlog = fleet.running - SHORT_QUEUE * unqueued - sqrt(unqueued) - 0.5
  local rate = (c.capacity - backlog / max(DRAIN_TIME, 2 * c.usual, 3 * fleet.lag)) * 0.9 ^ max(0, c.cuts - 2)
  c.fragile = 1
  return cut(c, now, 'backlog', max(rate, DEEPEST_DRAIN * c.capacity), 0)
end

local function is_piling_up(c, step)
  return c.started > 1.3 * (step.judged + c.lingering) + 2
end

-- Whether calls have stayed slow although the fleet has long been sending less than half of what was served. Then load is not the cause.
local function cuts_do_not_help(c, now, step, slow)
  if not slow or c.peak == 0 or is_piling_up(c, step) then
    c.peak = max(c.goodput, c.cuts > 0 and not slow and c.capacity or 0)
    c.worst = 0
    c.halved_at = 0
  end
  c.worst = max(c.worst, step.latency)
  if slow and c.halved_at == 0 and c.rate <= max(c.peak / 2, 1.1 * trickle(c, now)) then
    c.halved_at = c.step_at
  end
  return c.halved_at > 0 and now - c.halved_at > 1 + HELP_LATENCIES * step.latency and step.latency > c.worst / 2
end

local function answer_queue(c, now, step, fleet)
  local serving = max(c.goodput, min(step.served, 1.5 * c.goodput))
  c.capacity = (c.cuts == 0 or is_piling_up(c, step)) and serving or max(c.capacity, c.goodput)
  return drain(c, now, fleet)
end

local function answer_failures(c, now, step, fleet)
  local rate
  c.peak = 0
  if c.cuts == 0 and c.goodput * evidence.goodput_memory(c) >= STEP_CALLS / 2 then
    c.capacity = max(c.goodput / (1 - c.noise), 0.6 * min(c.rate, c.capacity))
    c.fragile = c.fragile * FRAGILE_MEMORY
    rate = min(c.rate, c.capacity) * (CUT_TO - FRAGILE_CUT * c.fragile)
  else
    -- Either the dependency has served next to nothing, or the last cut was not enough.
    c.capacity = c.cuts == 0 and 0 or c.capacity * (c.cuts == 1 and 0.95 or 0.85)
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

-- Climbs quickly far below the capacity, and slowly near it.
local function climb(c, now, step, resting)
  local rate = c.rate * (step.failed < 0.1 + c.noise and QUICK_CLIMB or 1.5)
  if c.capacity > 0 and c.rate < 0.99 * resting then
    rate = min(4 * c.rate, resting)
  elseif c.capacity > 0 then
    -- With few calls a step is long and a small rise is lost in it, so each goes further.
    local steps = min(2, max(1, step.span / max(STEP, c.usual)))
    c.gain = c.gain == 0 and max(FIRST_GAIN, FIRST_CALLS / max(STEP_CALLS, step.judged)) or c.gain * GAIN_GROWTH ^ steps
    rate = c.rate + c.capacity * c.gain
  end
  -- The successes must keep up, or a queue would be deep before it showed.
  local proven = c.capacity > 0 and LEAD * (c.goodput + step.served) / 2 or QUICK_CLIMB * (c.good + c.excused) / step.span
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
  local luck = step.judged * max(c.noise, LEAST_NOISE)
  local failing = c.bad >= 2 and (c.bad > luck + 2.5 * sqrt(luck) + 1 or step.failed * 100 >= fleet.percent and c.bad > 2 * luck)
  local resting = c.capacity * (RESTING - FRAGILE_REST * c.fragile)
  local shortest = max((c.capacity == 0 or c.rate < resting / 2) and 0 or STEP, c.usual,
    is_returning_well(c) and min(fleet.lag, STEP) or fleet.lag)
  local enough = step.judged >= STEP_CALLS or c.good > 0 and step.span > max(1, 2 * c.usual) * (c.good > 1 and 1 or 2)
  if not (failing and step.span > c.usual / 2 or enough and step.span >= shortest) then
    return nil
  end

  c.latency = step.latency
  -- The mean of a few calls' latency is off by about this share.
  local doubt = LATENCY_DOUBT / sqrt(max(1, c.timed))
  local slow = c.usual > 0 and step.latency > (SHORT_QUEUE + doubt) * c.usual
  local unqueued = max(c.goodput, c.why == 'backlog' and 0 or step.sent) * c.usual
  -- Calls that time out in a queue are part of it. Stuck ones that quick calls are passing are left over from a hang.
  local running = fleet.running - (step.latency < fleet.stuck_after / 2 and fleet.stuck or 0)
  local queued = slow and running > 1.2 * unqueued + (c.why == 'backlog' and 1 or 2) * sqrt(unqueued) + 0.5
  if not queued then
    learn_noise(c, step, fleet)
  end
  if failing and not queued then
    return answer_failures(c, now, step, fleet)
  elseif cuts_do_not_help(c, now, step, slow and not failing) then
    c.usual = step.latency
    c.capacity = 0
    c.cuts = 0
    c.peak = 0
    return set_rate(c, now, max(2 * c.traffic, 2 * c.rate))
  elseif queued then
    return answer_queue(c, now, step, fleet)
  end
  c.cuts = 0
  -- A capacity that is so far behind was a moment's, and would only slow the climb.
  c.capacity = step.served > QUICK_CLIMB * c.capacity and c.good >= AMPLE_CALLS and 0 or c.capacity
  if c.usual == 0 or step.latency < (1 - 1.5 * doubt) * c.usual then
    c.usual = c.usual + (step.latency - c.usual) * (c.usual == 0 and 1 or 0.2)
  end
  -- Refusals under a limit far above the demand are old news, or have another cause.
  if c.denied > 0 or c.refused > 0 and c.rate < QUICK_CLIMB * demand(c, step) then
    c.wanted_at = now
    return climb(c, now, step, resting)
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
    c.goodput = serving
    c.peak = serving
    return drain(c, now, fleet)
  end
  c.goodput = min(c.goodput, serving)
  return cut(c, now, sign, CUT_TO * serving, fleet.lag + (sign == 'throttled' and 1 or c.usual))
end

return controller
