-- Policy layers. A layer is text such as "cooldown=60000,probes=2".
local step = require('step')
local b = require('record').breaker

local policy = {}

function policy.merge(values, layer)
  if layer ~= '' then
    for field, value in string.gmatch(layer, '([%a_]+)=(%d+)') do
      values[field] = tonumber(value)
    end
  end
  return values
end

-- Sets step.policy. The defaults are those of internal/state, less the fields that only clients use.
function policy.resolve()
  local values = {
    window = 30000, failure_percent = 50, min_calls = 20, failure_count = 0, consecutive_failures = 0,
    consecutive_for = 0, slow_call = 0, slow_percent = 50, quorum_percent = 50, cooldown = 30000,
    jitter_percent = 20, backoff = 200, max_cooldown = 60000, probes = 1, probe_successes = 1,
    probe_lease = 10000, ramp = 20000, shadow = 0,
  }
  step.policy = policy.merge(policy.merge(policy.merge(values, b.declared), step.file), b.live)
end

return policy
