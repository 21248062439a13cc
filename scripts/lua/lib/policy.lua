-- Policy layers. A layer is text such as "cooldown=60000,probes=2".
local request = require('request')
local fields = require('fields')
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

-- Sets request.policy, and request.vote_length, which is how long an instance's vote stands.
function policy.resolve()
  local p = policy.merge(policy.merge(policy.merge({}, b.declared), request.file), b.live)
  local tuned = false
  for field in pairs(p) do
    tuned = tuned or fields.is_for_window(field)
  end
  request.adaptive = p.adaptive == 1 or not p.adaptive and not tuned
  request.policy = setmetatable(p, { __index = fields.defaults })
  request.vote_length = request.adaptive and ADAPTIVE_VOTE_LENGTH or p.window
end

return policy
