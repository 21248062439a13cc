-- Moves an adaptive circuit's share. It is the twin of steer.go in internal/state, which gives the reasons.
local step = require('step')
local circuit = require('circuit')
local throttle = require('throttle')
local b = require('record').breaker

local FULL_SHARE = throttle.FULL_SHARE
local AHEAD_TO_GIVE_UP = 2
local AHEAD_TO_FALL = 3
local BEHIND_TO_BELIEVE = 2
local BEHIND_TO_CLIMB = 4
local BEHIND_TO_CLOSE = 8
local LOOK_RATE = 8000
local TRICKLE_SCALE = 700000000
local LONGEST_OUTAGE = 600000
local LONGEST_PAUSE = 60000
local SERVED_FOR_CEILING = 10
local CEILING_MEMORY = 15000
local SETTLE_TIME = 1000
local LONGEST_SETTLE = 6000
local CAUTIOUS_GROWTH = 15

local floor = math.floor
local min = math.min
local max = math.max

local steer = {}

local function trickle()
  local since = max(b.down_since, throttle.load().woke_at)
  local age = b.state == 'closed' and 1000 or min(max(1000, step.now - since), LONGEST_OUTAGE)
  return min(max(1, floor(TRICKLE_SCALE / math.sqrt(throttle.demand() * age))), floor(FULL_SHARE / 3))
end

local function closer_look()
  return min(max(4 * trickle(), floor(LOOK_RATE * FULL_SHARE / throttle.demand())), FULL_SHARE)
end

-- The time between the leased probes of an open circuit, for callers that cannot apply a share.
function steer.probe_gap()
  return min(max(floor(1000000 / max(1, throttle.rate())), 1000), 30000)
end

local function pause(t)
  local pause_until = b.retry_after_at + min(b.retry_after, LONGEST_PAUSE)
  if pause_until > step.now then
    t.pause_until = pause_until
    b.ends_at = max(b.ends_at, pause_until)
  end
  b.retry_after = 0
  b.retry_after_at = 0
end

-- Starts a step, in another state if need be. Only a change of state is an event.
local function enter(to, share, cause, evidence)
  if b.state ~= to then
    circuit.move(to, cause, evidence)
  end
  throttle.begin(share)
  if to == 'open' then
    b.ends_at = step.now + steer.probe_gap()
    pause(throttle.load())
  end
end

-- Lowers the share to what the dependency has just served, or to the last share that worked.
function steer.cut(cause, evidence)
  local t = throttle.load()
  local from = b.state == 'closed' and FULL_SHARE or t.share
  local successes = b.state == 'closed' and t.recent_successes or t.successes
  local failures = b.state == 'closed' and t.recent_failures or t.failures
  local serving = b.state == 'half_open' and (t.successes >= SERVED_FOR_CEILING or t.worked == from)
  local dead = t.run >= throttle.RUN_TO_CUT and not serving or cause == 'instances_cut_off'
  local share = dead and 0 or min(floor(from * successes / max(1, successes + failures)), floor(from * 3 / 4))
  if t.served + t.successes >= SERVED_FOR_CEILING and (b.state ~= 'closed' or step.now < b.healthy_at) then
    local again = t.ceiling > 0 and from * 100 <= t.ceiling * (100 + 2 * CAUTIOUS_GROWTH) and from * 2 > t.ceiling
    t.setbacks = again and t.setbacks + 1 or 0
    t.ceiling = from
    t.ceiling_at = step.now
  end
  if t.worked > 0 and t.worked < from then
    share = t.worked
  else
    share = t.ceiling > 0 and not dead and max(share, floor(from / 2)) or share
    t.worked = 0
  end
  t.served = 0
  t.gains = 0
  if share <= trickle() then
    enter('open', trickle(), cause, evidence)
  else
    enter('half_open', share, cause, evidence)
  end
end

local function share_after_look(t)
  if t.ceiling > 0 and t.ceiling < FULL_SHARE then
    return min(4 * t.share, max(t.share, floor(t.ceiling * 2 / 3)))
  end
  return min(4 * t.share, FULL_SHARE)
end

local function keep_at_least(t, share)
  if share > 2 * t.share then
    t.share = share
  end
end

local function climb(t)
  local higher = t.failures * 10 <= t.successes and 4 * t.share or floor(t.share * 3 / 2)
  if t.ceiling > 0 and t.share < floor(t.ceiling / 4) then
    higher = min(higher, floor(t.ceiling / 4))
  elseif t.ceiling > 0 then
    local halfway = floor(math.sqrt(t.share * t.ceiling))
    higher = min(higher, max(halfway, floor(t.share * (100 + CAUTIOUS_GROWTH * 2 ^ min(t.gains, 5)) / 100)))
    local wait = SETTLE_TIME
    if t.gains == 0 and higher >= t.ceiling then
      wait = min(wait * 2 ^ min(t.setbacks, 3), LONGEST_SETTLE)
    end
    if step.now - t.step_at < wait then
      return
    end
    t.worked = t.share
    t.gains = t.gains + (higher >= t.ceiling and 1 or 0)
  end
  t.served = t.served + t.successes
  throttle.begin(min(max(higher, t.share + 1), FULL_SHARE))
end

local function steer_half_open(t)
  local percent = step.policy.failure_percent
  local settled = step.now - t.step_at >= SETTLE_TIME
  local failing = throttle.failing(min(AHEAD_TO_FALL + floor(t.successes / 4), throttle.noise()))
  if failing and (settled or t.share ~= t.worked) then
    steer.cut('probe_failed', throttle.evidence())
  elseif t.share == FULL_SHARE and settled and t.behind >= BEHIND_TO_CLOSE * percent then
    t.served = t.served + t.successes
    t.worked = 0
    circuit.move('closed', 'probe_succeeded', {})
    b.healthy_at = step.now + CEILING_MEMORY
  elseif t.share < FULL_SHARE and t.behind >= BEHIND_TO_CLIMB * percent then
    climb(t)
  elseif t.failures == 0 and step.now - t.step_at >= CEILING_MEMORY then
    keep_at_least(t, closer_look())
  else
    keep_at_least(t, trickle())
  end
end

local function steer_open(t)
  if t.looking == 1 and throttle.failing(AHEAD_TO_GIVE_UP) then
    enter('open', trickle())
  elseif t.looking == 1 and t.behind >= BEHIND_TO_BELIEVE * step.policy.failure_percent then
    enter('half_open', share_after_look(t), 'probe_succeeded', {})
  elseif t.looking == 1 then
    keep_at_least(t, closer_look())
  elseif t.successes > 0 then
    throttle.begin(closer_look())
    t.looking = 1
    b.ends_at = step.now
  else
    pause(t)
    local share = trickle()
    if share * 4 < t.share * 3 or share * 3 > t.share * 4 then
      t.share = share
    end
  end
end

-- Moves the share of a circuit that is not closed, on the evidence observed so far.
function steer.run()
  local t = throttle.load()
  if t.ceiling > 0 and step.now >= t.ceiling_at + CEILING_MEMORY then
    throttle.forget_ceiling()
  end
  if b.state == 'closed' then
    return
  elseif t.share == 0 then
    enter(b.state, b.state == 'open' and trickle() or closer_look())
  elseif b.state == 'open' then
    steer_open(t)
  else
    steer_half_open(t)
  end
end

return steer
