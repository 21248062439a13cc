-- Whether the fleet's circuit leaves closed: a rule must be met, and a quorum of the members must agree.
local request = require('request')
local window = require('window')
local circuit = require('circuit')
local votes = require('votes')
local adaptive = require('adaptive')
local b = require('record').breaker

-- For this long after a local circuit opens, members that have made no call may yet be heard from.
local QUIET_HEARING = 3000
local MAJORITY = 50
-- With no success meanwhile, so many stuck calls are an outage at once, and fewer in proportion later.
local STUCK_ENOUGH = 10

local verdict = {}

-- Whether more than percent of the voters carry a mark. It notes the counts in the evidence.
local function has_quorum(mark, evidence, voters, percent)
  local failing = votes.count(mark)
  evidence.failing = failing
  evidence.members = votes.count(voters)
  if percent == 0 then
    return true
  elseif failing * 100 <= percent * evidence.members then
    return false
  elseif failing - votes.count(mark .. 'x') >= 2 then
    return true
  end
  -- One process, even with those that have left, does not speak for others that are connected or are reconnecting.
  local connected = votes.count(mark .. 'k')
  return votes.count('h') <= connected and not (connected > 0 and request.now < math.max(b.rejoined_at, b.roll_full_at))
end

local function agreed(mark, evidence)
  return has_quorum(mark, evidence, 'v', request.policy.quorum_percent)
end

-- The first members back after a wipe would be a quorum alone, so then only a total outage counts.
local function is_rejoining()
  return request.now < b.roll_full_at and request.policy.quorum_percent > 0 and b.success_at > 0
end

-- Each of the next three returns the cause of a trip and its evidence, or nil.

local function by_window()
  local p = request.policy
  local sum = window.sum(b.window)
  if sum.failures + sum.slow + b.run == 0 or is_rejoining() then
    return nil
  end
  -- The calls that have just started have had no chance to fail, so they must not hold back a rate.
  sum.started = sum.started - votes.gauge('J')
  local evidence = { calls = window.volume(sum), failures = sum.failures, slow = sum.slow }
  local enough = sum.successes + sum.failures >= p.min_calls
  if enough and window.reaches(sum, sum.failures, p.failure_percent) and agreed('f', evidence) then
    return 'failure_percent', evidence
  elseif enough and p.slow_call > 0 and window.reaches(sum, sum.slow, p.slow_percent) and agreed('s', evidence) then
    return 'slow_percent', evidence
  elseif p.failure_count > 0 and sum.failures >= p.failure_count and agreed('l', evidence) then
    return 'failure_count', evidence
  elseif p.consecutive_failures > 0 and b.run >= p.consecutive_failures and request.now - b.run_since >= p.consecutive_for
    and agreed('l', evidence) then
    evidence.failures = b.run
    return 'consecutive_failures', evidence
  end
  return nil
end

local function by_stuck_calls(limit)
  local p = request.policy
  local silence = request.now - math.max(b.success_at, b.since)
  if b.newly_stuck == 0 or silence < limit or p.failure_percent + p.failure_count + p.consecutive_failures == 0 then
    return nil
  end
  local stuck = math.min(b.newly_stuck, votes.gauge('U'))
  local evidence = { calls = votes.gauge('R'), slow = stuck }
  local stuck_for = math.min(silence, request.now - b.stuck_at + limit)
  if stuck * stuck_for >= STUCK_ENOUGH * limit and (b.state ~= 'closed' or agreed('u', evidence)) then
    return 'stuck_calls', evidence
  end
  return nil
end

local function by_local_circuits()
  if b.locally_open_at == 0 then
    return nil
  end
  local percent = request.policy.quorum_percent > 0 and request.policy.quorum_percent or MAJORITY
  local voters = request.now - b.locally_open_at >= QUIET_HEARING and 'c' or 'v'
  local evidence = {}
  if request.now >= b.roll_full_at and has_quorum('O', evidence, voters, percent) then
    return 'instances_cut_off', evidence
  end
  return nil
end

local function judge_adaptive()
  local cause, evidence = by_stuck_calls(adaptive.stuck_after())
  if not cause and b.state == 'closed' and not adaptive.some_succeed_steadily() then
    cause, evidence = by_local_circuits()
  end
  if cause and b.state ~= 'open' then
    return adaptive.stop(cause, evidence)
  end
  return adaptive.review(function(found) return not is_rejoining() and agreed('f', found) end)
end

local function judge_window()
  for _, rule in ipairs({ by_window, by_stuck_calls, by_local_circuits }) do
    local cause, evidence = rule(circuit.stuck_after())
    if cause then
      return circuit.open(cause, evidence)
    end
  end
  return nil
end

-- Acts on what has been counted.
function verdict.reach()
  if b.locally_open_at > 0 and votes.count('O') == 0 then
    b.locally_open_at = 0
  end
  if b.forced == 0 and request.adaptive then
    judge_adaptive()
  elseif b.forced == 0 and b.state == 'closed' then
    judge_window()
  end
end

return verdict
