-- Closes and empties the breaker. Its status is forced during an override.
--
-- Argument after the header (lib/request.lua): the note.
local request = require('request')
local circuit = require('circuit')
local precondition = require('precondition')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif b.forced == 1 and not seen.has(request.token) then
    return nil, 'forced'
  end
  if seen.first(request.token) then
    circuit.reset('reset', request.arg(1))
  end
  return nil
end, {})
