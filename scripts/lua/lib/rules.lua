-- The trip rules, tried in order. internal/state has the same table.
--
-- met says whether the pooled calls meet a rule. fails says whether one member's calls are
-- failing by it, however few they are, and mark is then on that member's ballot.
local step = require('step')
local window = require('window')
local b = require('record').breaker

local function reaches(part, percent, sum)
  return percent > 0 and part > 0 and part * 100 >= percent * window.volume(sum)
end

local function rate_rule(name, mark, fails)
  local function met(sum)
    return sum.successes + sum.failures >= step.policy.min_calls and fails(sum)
  end
  return { name = name, mark = mark, met = met, fails = fails }
end

local function last_call_failed(_, member)
  return member.failing_from > 0
end

return {
  rate_rule('failure_percent', 'p', function(sum)
    return reaches(sum.failures, step.policy.failure_percent, sum)
  end),
  rate_rule('slow_percent', 's', function(sum)
    return step.policy.slow_call > 0 and reaches(sum.slow, step.policy.slow_percent, sum)
  end),
  {
    name = 'failure_count', mark = 'l', fails = last_call_failed,
    met = function(sum)
      return step.policy.failure_count > 0 and sum.failures >= step.policy.failure_count
    end,
  },
  {
    name = 'consecutive_failures', mark = 'l', fails = last_call_failed,
    met = function()
      local p = step.policy
      return p.consecutive_failures > 0 and b.run >= p.consecutive_failures
        and step.now - b.run_since >= p.consecutive_for
    end,
  },
}
