-- The trip rules and the quorum.
local step = require('step')
local window = require('window')
local circuit = require('circuit')
local members = require('members')
local b = require('record').breaker

local RULES = { 'failure_percent', 'slow_percent', 'failure_count', 'consecutive_failures' }
-- A census reads every member. While a sick minority keeps a rule met, a fleet
-- larger than this is counted again only once enough bad reports have come to
-- close the gap to a quorum, or after CENSUS_EVERY.
local SMALL_FLEET = 64
local CENSUS_EVERY = 1000

local rules = {}

local function reaches(part, percent, sum)
  return percent > 0 and part > 0 and part * 100 >= percent * window.volume(sum)
end

-- Returns which rules hold for some counts, given the verdicts of the two that are not percentages.
local function judge(sum, enough, counted, consecutive)
  local p = step.policy
  return {
    enough and reaches(sum.failures, p.failure_percent, sum),
    enough and p.slow_call > 0 and reaches(sum.slow, p.slow_percent, sum),
    p.failure_count > 0 and counted,
    p.consecutive_failures > 0 and consecutive,
  }
end

local function census()
  local total = 0
  local failing = { 0, 0, 0, 0 }
  for _, m in pairs(members.within(step.policy.window)) do
    total = total + 1
    if m.failing_from > 0 or m.window ~= '' then
      local fails = judge(window.sum(m.window), true, m.failing_from > 0, m.failing_from > 0)
      for i = 1, #RULES do
        failing[i] = failing[i] + (fails[i] and 1 or 0)
      end
    end
  end
  return total, failing
end

-- Opens a closed circuit that meets a rule on a quorum.
function rules.check()
  if b.state ~= 'closed' or b.forced == 1 then
    return
  end
  local p = step.policy
  local sum = window.sum(b.window)
  local met = judge(sum, sum.successes + sum.failures >= p.min_calls, sum.failures >= p.failure_count,
    b.run >= p.consecutive_failures and step.now - b.run_since >= p.consecutive_for)
  if not (met[1] or met[2] or met[3] or met[4]) then
    return
  end
  -- The first member back after a wipe would be a quorum alone. A sick one whose
  -- calls all fail is no risk, as its local circuit has stopped it.
  if step.now < b.roll_full_at and p.quorum_percent > 0 and sum.successes > 0 then
    return
  end
  if b.members > SMALL_FLEET and b.census_gap > 0 and step.now < b.census_at + CENSUS_EVERY then
    return
  end
  local total, failing = census()
  local quorum = p.quorum_percent == 0 and 0 or math.floor(total * p.quorum_percent / 100) + 1
  for i, rule in ipairs(RULES) do
    if met[i] and failing[i] >= quorum then
      circuit.open(rule, { calls = window.volume(sum), slow = sum.slow, failing = failing[i], members = total,
        failures = rule == 'consecutive_failures' and b.run or sum.failures })
      return
    end
  end
  b.census_at = step.now
  b.census_gap = math.max(0, quorum - math.max(unpack(failing)))
end

return rules
