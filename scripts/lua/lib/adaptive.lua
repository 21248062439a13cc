-- What adaptive mode makes of each member's outcomes. It tells a failing dependency,
-- which fails for everyone, from sick instances, which fail while others succeed.
local step = require('step')
local throttle = require('throttle')
local roll = require('roll')
local b = require('record').breaker

-- "steady" rises while members that have succeeded since the trouble began go on succeeding, and falls when they fail.
local STEADY_ENOUGH = 5
local STEADY_CAP = 40
local STEADY_STRIDE = 4
-- The trouble outlasts an alarm by this long.
local TROUBLE_MEMORY = 10000
-- A member that has failed alone this often is no evidence about the dependency.
local ALONE_ENOUGH = 8
local ALONE_STRIDE = 2
-- While the share is cut, the others get few calls, so one success of theirs speaks for this long.
local RARE_SUCCESS = 10000

local LONGEST_HANG = 600000
local RAISE_HOLD = 60000

local min = math.min

local adaptive = {}

-- Returns counts as evidence. A slow call is a failure, and an ignored one takes back its start.
local function as_trial(c)
  local failures = min(c.successes + c.failures, c.failures + c.slow)
  local successes = c.successes + c.failures - failures
  local started = c.started - c.ignored
  return { started = started, successes = successes, failures = failures, run = successes > 0 and c.run or failures }
end

-- Whether any call has succeeded in the last 2 s, or in the time that ten calls take.
local function success_is_fresh(t)
  return step.now - t.success_at < math.max(2000, math.floor(10000000 / throttle.demand()))
end

local function follow_steadiness(t, m, own)
  local clean = own.successes > 0 and own.failures * 5 <= own.successes
  if t.trouble_at > 0 and clean and (m.clean_at > t.trouble_at or own.successes >= STEADY_STRIDE) then
    t.steady = min(t.steady + min(own.successes, STEADY_STRIDE), STEADY_CAP)
  elseif t.trouble_at > 0 and not clean and m.clean_at >= t.trouble_at then
    t.steady = math.max(0, t.steady - STEADY_STRIDE * own.failures)
  end
  m.clean_at = clean and step.now or 0
end

-- Returns whether a member keeps failing while others succeed. A busy member takes most of the
-- trickle, and if it is sick it would end every closer look. So those failures count toward this too.
local function fails_alone(t, m, own)
  local others = t.all_successes - m.successes_seen
  local trickling = b.state == 'open' and t.looking == 0
  local gain = trickling and 1 or math.max(0, min(own.failures, others, ALONE_STRIDE))
  m.failed_alone = own.successes > 0 and 0 or m.failed_alone + gain
  t.all_successes = t.all_successes + own.successes
  t.success_at = own.successes > 0 and step.now or t.success_at
  m.successes_seen = t.all_successes
  local others_succeed = others > 0 or success_is_fresh(t) or t.share > 0 and step.now - t.success_at < RARE_SUCCESS
  return m.failed_alone >= ALONE_ENOUGH and others_succeed
end

-- Weighs a member's counts. trial is the part that one step admitted, or nil if the caller does not know of steps.
function adaptive.weigh(m, c, trial)
  local t = throttle.load()
  local own = as_trial(c)
  local alone = false
  if own.successes + own.failures > 0 then
    m.ahead = min(throttle.excess(m.ahead, own), roll.MAX_AHEAD)
    follow_steadiness(t, m, own)
    alone = fails_alone(t, m, own)
  end
  if not alone and (not trial or trial.step == t.step) then
    throttle.observe(trial or own)
    t.recent_started = math.max(0, t.recent_started)
  end
  if t.ahead > 0 and t.trouble_at == 0 then
    t.trouble_at = step.now
  elseif t.ahead + t.share + b.cut_off_at == 0 and step.now >= t.alarm_at + TROUBLE_MEMORY then
    t.trouble_at = 0
    t.steady = 0
  end
end

-- Whether some instances succeed steadily, so that the fault lies with the others.
function adaptive.some_succeed_steadily()
  local t = throttle.load()
  return t.steady >= STEADY_ENOUGH and success_is_fresh(t)
end

-- Takes calls that succeeded after they were counted as hung for a sign of health, and of a slower dependency.
function adaptive.forgive(calls)
  local t = throttle.load()
  local hang = throttle.hang()
  if step.now >= t.raised_at + hang then
    t.hang = min(2 * hang, LONGEST_HANG)
    t.raised_at = step.now
    t.review_at = step.now + RAISE_HOLD
  end
  throttle.observe({ started = 0, successes = calls, failures = 0, run = 0 })
end

return adaptive
