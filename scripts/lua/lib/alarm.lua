-- Watches a fleet that is free: it learns what is usual, and notices failures, throttling and a backlog.
-- It is the first half of the controller, whose memory it shares. Its own fields are:
--   backlog, backlog_at   the calls that were running when a backlog last grew, and when it began
--   lessons               the steps that the usual latency has been learned from
--   queued                the successes of the steps in a row that have looked like a queue
local evidence = require('evidence')

local max = math.max
local min = math.min
local sqrt = math.sqrt

-- So many failures ahead of failure_percent, or in a row, or throttled calls ahead of their share, are more than bad luck.
-- Each grows as the traffic doubles, since a busier fleet meets rarer streaks.
local AHEAD = 10
local RUN = 9
local THROTTLED = 5
local PER_DOUBLING = 0.07
-- A busy fleet loses this many seconds of its calls to any hiccup.
local HICCUP = 0.1

local STEP_CALLS = 20
local SHORTEST_STEP = 0.25
local LONGEST_STEP = 10
-- A backlog has grown when it is this much larger. One that has not for this long is no queue.
local GROWTH = 1.3
local PLATEAU = 5
-- Over fewer successes than this, a slower dependency can look like a queue by chance.
local QUEUED_CALLS = 12
-- Calls in a queue take at least this many times their typical latency.
local SLOWER = 1.35
local LEARNING = 0.05
-- With fewer lessons than this the usual latency may be too short, and calls that end as fast as they start correct it.
local ENOUGH_LESSONS = 10

local alarm = {}

-- Returns the sign, if failures or throttled calls are too many.
local function too_many_failures(c, fleet, traffic)
  local luck = 1 + PER_DOUBLING * math.log(max(1, traffic)) / math.log(2)
  local hiccup = HICCUP * traffic
  if c.throttling >= max(THROTTLED * luck, hiccup / 4) then
    return 'throttled'
  end
  -- Failures often come sooner than successes, so the calls that they have overtaken get their chance.
  local heard = c.alarm_bad * 100 >= fleet.percent * (c.alarm_good + c.alarm_bad + fleet.overtaken)
  local failing = 2 * c.ahead >= max(AHEAD * luck, hiccup) and not fleet.some_are_well
    or c.run >= max(RUN * luck * max(1, fleet.percent / 50), hiccup)
  return heard and failing and 'failure_percent' or nil
end

local function learn(c, step)
  c.lessons = min(c.lessons + 1, 2 / LEARNING)
  -- The first steps miss the slow calls and some members' reports, so they are soon outweighed.
  local share = 2 / (2 + c.lessons)
  evidence.learn_latency(c, step, share)
  if 2 * c.ahead < AHEAD / 2 then
    c.noise = c.noise + (step.failed - c.noise) * min(2 * LEARNING, step.span * LEARNING)
    c.traffic = c.traffic + (step.sent - c.traffic) * (c.traffic == 0 and 1 or min(1, share + LEARNING + step.span / LONGEST_STEP))
  end
end

-- A dependency that has only become slower also has more calls running, but its successes catch up with the traffic.
-- A queue's do not: they stay as they were while the backlog and the latency grow.
local function is_queue(c, step)
  return c.backlog > 0 and step.slowness > math.log(SLOWER) + 2 * step.doubt and step.latency > 1.2 * c.latency
    and c.served > 0 and step.served < 1.1 * c.served + sqrt(c.good) / step.span
end

local function has_levelled(c, step)
  return step.span > max(PLATEAU, 2 * (c.step_at - c.backlog_at))
    or c.lessons < ENOUGH_LESSONS and step.span > 2 * step.latency and step.judged > 0.9 * c.started
end

-- Returns the sign of trouble, and the calls a second that the dependency is serving; or nil.
function alarm.check(c, now, fleet)
  local step = evidence.measure(c, now)
  local traffic = max(c.traffic, c.started / max(1, step.span))
  local sign = too_many_failures(c, fleet, traffic)
  if sign and fleet.agreed() then
    return sign, traffic * c.alarm_good / max(1, c.alarm_good + c.alarm_bad)
  elseif c.started < STEP_CALLS and step.span < LONGEST_STEP or step.span < max(SHORTEST_STEP, 1.5 * c.usual, fleet.lag) then
    return nil
  end

  evidence.learn_latency(c, step, 0)
  local expected = max(step.sent, c.sent) * c.usual -- Little's law
  if c.usual == 0 or fleet.running <= 1.5 * expected + 3 * sqrt(expected) + 3 then
    c.backlog = 0
    learn(c, step)
  elseif fleet.running > GROWTH * c.backlog + 2 * sqrt(c.backlog) then
    c.queued = is_queue(c, step) and c.queued + c.good or 0
    if c.queued >= QUEUED_CALLS then
      c.backlog = 0
      c.queued = 0
      c.latency = step.latency
      return 'backlog', step.served
    end
    c.backlog_at = c.backlog == 0 and c.step_at or c.backlog_at
    c.backlog = fleet.running
  elseif c.timed > 0 and has_levelled(c, step) then
    evidence.learn_latency(c, step, 1)
    learn(c, step)
    c.backlog = 0
  else
    return nil
  end
  c.sent = step.sent
  c.served = step.served
  c.latency = step.latency
  evidence.begin_step(c, now)
  return nil
end

return alarm
