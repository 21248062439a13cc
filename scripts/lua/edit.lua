-- Changes the live policy layer, and keeps the state.
--
-- Arguments after the header (lib/step.lua): the layer to set, the fields to clear
-- (comma-separated), 1 to replace the layer rather than merge, the note.
local step = require('step')
local circuit = require('circuit')
local policy = require('policy')
local precondition = require('precondition')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif not seen.first(step.token) then
    return nil
  end
  local values = policy.merge({}, step.arg(3) == '1' and '' or b.live)
  for field in string.gmatch(step.arg(2), '[%a_]+') do
    values[field] = nil
  end
  local live = policy.encode(policy.merge(values, step.arg(1)))
  if live ~= b.live then
    b.live = live
    policy.resolve()
    circuit.log(b.state, 'policy_edited', { note = step.arg(4) })
  end
  return nil
end, {})
