-- Policy layers. A layer is text such as "cooldown=60000,probes=2".
local step = require('step')
local defaults = require('defaults')
local b = require('record').breaker

local ADAPTIVE_VOTE_LENGTH = 20000

local policy = {}

function policy.merge(values, layer)
  if layer ~= '' then
    for field, value in string.gmatch(layer, '([%a_]+)=(%d+)') do
      values[field] = tonumber(value)
    end
  end
  return values
end

-- Writes values as a layer, sorted so that equal layers are equal text.
function policy.encode(values)
  local parts = {}
  for field, value in pairs(values) do
    parts[#parts + 1] = string.format('%s=%d', field, value)
  end
  table.sort(parts)
  return table.concat(parts, ',')
end

-- Sets step.policy, and step.vote_length, which is how long an instance's vote stands.
function policy.resolve()
  local p = defaults()
  step.policy = policy.merge(policy.merge(policy.merge(p, b.declared), step.file), b.live)
  step.adaptive = p.adaptive == 1
  step.vote_length = step.adaptive and ADAPTIVE_VOTE_LENGTH or p.window
end

return policy
