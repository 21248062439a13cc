-- The memory of adaptive mode's controller. It is the twin of Throttle in internal/state, which
-- documents the fields, and adds what only a fleet needs. It is stored as integers in the order of NAMES.
local step = require('step')
local b = require('record').breaker

local NAMES = {
  'share', 'step', 'step_at', 'looking', 'pause_until', 'ahead', 'behind', 'successes', 'failures', 'run',
  'ahead_at', 'recent_started', 'recent_successes', 'recent_failures', 'ceiling', 'ceiling_at', 'worked', 'setbacks',
  'gains', 'served', 'demand', 'offered', 'offered_at', 'woke_at', 'hang', 'usual', 'review_at', 'raised_at',
  'trouble_at', 'alarm_at', 'steady', 'all_successes', 'success_at',
}

local FULL_SHARE = 1000000
local EVEN_CALL = 50
local AHEAD_TO_CUT = 10
local RUN_TO_CUT = 9
local PROMPT_RATE = 200000
local DEMAND_PERIOD = 2000
local SILENCE = 60000
local UNLEARNED_HANG = 10000

local floor = math.floor
local max = math.max

local throttle = { FULL_SHARE = FULL_SHARE, RUN_TO_CUT = RUN_TO_CUT }
local t
local told

-- What clients must hear of when it changes.
local function visible()
  return { t.share, t.share > 0 and t.step or 0, t.pause_until, t.hang, t.usual }
end

-- Returns the memory. A breaker that is not adaptive seldom needs it, so it is read on first use.
function throttle.load()
  if not t then
    t = {}
    local i = 0
    for digits in string.gmatch(b.throttle, '%d+') do
      i = i + 1
      t[NAMES[i] or i] = digits == '0' and 0 or tonumber(digits)
    end
    for missing = i + 1, #NAMES do
      t[NAMES[missing]] = 0
    end
    -- A replica of the first release may have closed or forced the circuit.
    if b.state == 'closed' or b.forced == 1 then
      t.share = 0
    end
    told = visible()
  end
  return t
end

function throttle.share()
  return (t or b.throttle ~= '') and throttle.load().share or 0
end

-- Forgets everything, for a breaker that is not adaptive.
function throttle.clear()
  if b.throttle ~= '' then
    step.changed = true
  end
  b.throttle = ''
  t = nil
end

function throttle.save()
  if t then
    local values = {}
    for i = 1, #NAMES do
      values[i] = t[NAMES[i]]
    end
    b.throttle = string.format('%d' .. string.rep(',%d', #NAMES - 1), unpack(values))
    for i, value in ipairs(visible()) do
      step.changed = step.changed or value ~= told[i]
    end
  end
end

local function forget_recent(at)
  t.ahead_at = at
  t.recent_started = 0
  t.recent_successes = 0
  t.recent_failures = 0
end

-- Starts a step.
function throttle.begin(share)
  throttle.load()
  t.share = share
  t.step = t.step + 1
  t.step_at = step.now
  for _, name in ipairs({ 'looking', 'pause_until', 'ahead', 'behind', 'successes', 'failures', 'run' }) do
    t[name] = 0
  end
  forget_recent(0)
end

function throttle.forget_ceiling()
  throttle.load()
  for _, name in ipairs({ 'ceiling', 'ceiling_at', 'worked', 'setbacks', 'gains', 'served' }) do
    t[name] = 0
  end
end

-- Whether calls have stopped for so long that what an open circuit knows is out of date.
function throttle.is_silent()
  return step.now >= throttle.load().offered_at + SILENCE
end

-- Counts calls that were made or refused, toward the demand.
function throttle.offer(calls)
  throttle.load()
  if calls == 0 then
    return
  elseif t.offered_at == 0 then
    t.offered_at = step.now
  elseif throttle.is_silent() then
    t.woke_at = step.now
  end
  t.offered = t.offered + calls
  local elapsed = step.now - t.offered_at
  if elapsed >= DEMAND_PERIOD and (t.offered >= 10 or elapsed >= 5 * DEMAND_PERIOD) then
    t.demand = floor((t.offered * 1000000 + t.demand * DEMAND_PERIOD) / (elapsed + DEMAND_PERIOD))
    t.offered = 0
    t.offered_at = step.now
  end
end

-- The calls made or refused in 1,000 seconds.
function throttle.demand()
  if throttle.is_silent() then
    return 1
  end
  return max(1, t.demand, floor(t.offered * 1000000 / max(step.now - t.offered_at, DEMAND_PERIOD)))
end

-- The calls admitted in 1,000 seconds.
function throttle.rate()
  return t.share == 0 and throttle.demand() or floor(throttle.demand() * t.share / FULL_SHARE)
end

-- When a running call counts as hung.
function throttle.hang()
  if step.policy.hang_after > 0 then
    return step.policy.hang_after
  end
  return t.hang > 0 and t.hang or UNLEARNED_HANG
end

-- The end of a view: share, step, pause, prompt, hang, usual.
function throttle.view()
  if not t and b.throttle == '' then
    return ''
  end
  throttle.load()
  local cut = t.share > 0
  return string.format('%d,%d,%d,%d,%d,%d', t.share, cut and t.step or 0, max(0, t.pause_until - step.now),
    cut and throttle.rate() < PROMPT_RATE and 1 or 0, t.hang, t.usual)
end

-- How far failures are ahead of failure_percent once a trial is added, in hundredths of a call.
function throttle.excess(before, trial)
  local percent = step.policy.failure_percent
  if percent == 0 then
    return 0
  end
  local weight = max(1, 100 - percent)
  return max(0, before + (trial.failures - trial.run) * weight - trial.successes * percent) + trial.run * weight
end

-- Adds calls that the present step admitted: started, successes, failures, run.
function throttle.observe(trial)
  local percent = step.policy.failure_percent
  local weight = max(1, 100 - percent)
  t.successes = t.successes + trial.successes
  t.failures = t.failures + trial.failures
  t.behind = max(0, t.behind + trial.successes * percent - trial.failures * weight)
  t.run = (trial.successes > 0 and 0 or t.run) + trial.run
  local before = t.ahead
  t.ahead = throttle.excess(before, trial)
  -- Where the successes wiped out the sum, only the failures after them are recent.
  local wiped = trial.successes > 0 and t.ahead == trial.run * weight
  if wiped or before == 0 then
    forget_recent(step.now)
  end
  t.recent_started = t.recent_started + (wiped and trial.run or trial.started)
  t.recent_successes = t.recent_successes + (wiped and 0 or trial.successes)
  t.recent_failures = t.recent_failures + (wiped and trial.run or trial.failures)
end

-- How many times the demand has doubled past one call a second.
local function doublings()
  local n = 0
  local demand = throttle.demand()
  while demand >= 2000 do
    demand = floor(demand / 2)
    n = n + 1
  end
  return n
end

-- How many calls ahead bad luck can put a long step.
function throttle.noise()
  return AHEAD_TO_CUT + floor(doublings() * 4 / 5)
end

-- Whether the step's failures are ahead by so many calls, or by a long run, and by more than a hiccup.
function throttle.failing(calls)
  local percent = step.policy.failure_percent
  local hiccup = floor(throttle.rate() / 10000)
  local run = floor((RUN_TO_CUT + floor(doublings() * 3 / 5)) * max(EVEN_CALL, percent) / EVEN_CALL)
  -- Failures often come sooner than successes, so the calls still running get their chance.
  local heard = t.recent_failures * 100 >= percent * t.recent_started or step.now - t.ahead_at >= throttle.hang()
  return percent > 0 and heard and (t.ahead >= EVEN_CALL * max(calls, hiccup) or t.run >= max(run, hiccup))
end

-- The calls that raised the alarm.
function throttle.evidence()
  return { calls = t.recent_successes + t.recent_failures, failures = t.recent_failures }
end

return throttle
