-- Whether the fleet's circuit leaves closed: a rule must be met, and a quorum of the members must agree.
local step = require('step')
local window = require('window')
local circuit = require('circuit')
local ballots = require('ballots')
local roll = require('roll')
local rules = require('rules')
local throttle = require('throttle')
local steer = require('steer')
local adaptive = require('adaptive')
local b = require('record').breaker

-- For this long after an instance cuts itself off, members that have made no call may yet be heard from.
local QUIET_HEARING = 3000
local MAJORITY = 50

local verdict = {}

-- Whether more than percent of the voters carry a mark.
local function has_quorum(count, mark, voters, percent)
  local failing = count(mark)
  if percent == 0 then
    return true
  elseif failing * 100 <= percent * voters then
    return false
  elseif failing - count(mark .. 'x') >= 2 then
    return true
  end
  -- One instance, even with those that have left, does not speak for others that are connected or are rejoining.
  local connected = count(mark .. 'k')
  return count('h') <= connected and not (connected > 0 and step.now < b.roll_full_at)
end

local function agreed(count, mark, evidence)
  evidence.failing = count(mark)
  evidence.members = count('v')
  return has_quorum(count, mark, evidence.members, step.policy.quorum_percent)
end

-- Whether a quorum of the instances have opened their local circuits.
local function are_cut_off(count, evidence)
  if count('o') == 0 then
    b.cut_off_at = 0
    return false
  end
  evidence.failing = count('o')
  evidence.members = count(step.now - b.cut_off_at >= QUIET_HEARING and 'c' or 'v')
  local percent = step.policy.quorum_percent > 0 and step.policy.quorum_percent or MAJORITY
  return step.now >= b.roll_full_at and has_quorum(count, 'o', evidence.members, percent)
end

local function check_rules()
  local sum = window.sum(b.window)
  if sum.failures + sum.slow + b.run + b.cut_off_at == 0 then
    return
  end
  window.without_young(sum, ballots.count()('y'))
  local evidence = { calls = window.volume(sum), failures = sum.failures, slow = sum.slow }
  -- The first members back after a wipe would be a quorum alone.
  local rejoining = step.now < b.roll_full_at and step.policy.quorum_percent > 0 and sum.successes > 0
  local count
  for _, rule in ipairs(rules) do
    if rule.met(sum) and not rejoining then
      count = count or roll.count()
      if count and agreed(count, rule.mark, evidence) then
        evidence.failures = rule.name == 'consecutive_failures' and b.run or sum.failures
        return circuit.open(rule.name, evidence)
      end
    end
  end
  count = b.cut_off_at > 0 and (count or roll.count())
  if count and are_cut_off(count, evidence) then
    circuit.open('instances_cut_off', evidence)
  end
end

local function check_alarm()
  local t = throttle.load()
  local alarmed = t.ahead > 0 and throttle.failing(throttle.noise())
  local count = (alarmed or b.cut_off_at > 0) and roll.count()
  if not count then
    return
  end
  local evidence = throttle.evidence()
  local rejoining = step.now < b.roll_full_at and step.policy.quorum_percent > 0 and t.successes > 0
  local cause = alarmed and not rejoining and agreed(count, 'p', evidence) and 'failure_percent'
    or b.cut_off_at > 0 and are_cut_off(count, evidence) and 'instances_cut_off'
  t.alarm_at = (alarmed or cause) and step.now or t.alarm_at
  if cause and adaptive.some_succeed_steadily() then
    throttle.begin(0)
  elseif cause then
    steer.cut(cause, evidence)
  end
end

-- Acts on what has been counted.
function verdict.reach()
  if b.forced == 1 then
    return
  elseif step.adaptive then
    steer.run()
  end
  if b.state == 'closed' and step.adaptive then
    check_alarm()
  elseif b.state == 'closed' then
    check_rules()
  end
end

return verdict
