-- Changes the live policy layer, and keeps the state.
--
-- Arguments after the header (lib/request.lua): the layer to set, the fields to clear
-- (comma-separated), 1 to replace the layer rather than merge, the note.
local request = require('request')
local circuit = require('circuit')
local policy = require('policy')
local precondition = require('precondition')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif not seen.first(request.token) then
    return nil
  end
  local values = policy.merge({}, request.arg(3) == '1' and '' or b.live)
  for field in string.gmatch(request.arg(2), '[%a_]+') do
    values[field] = nil
  end
  local live = policy.encode(policy.merge(values, request.arg(1)))
  if live ~= b.live then
    b.live = live
    policy.resolve()
    circuit.log(b.state, 'policy_edited', { note = request.arg(4) })
  end
  return nil
end, {})
