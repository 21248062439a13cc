-- Closes and empties the breaker. Its status is forced during an override.
--
-- Argument after the header (lib/step.lua): the note.
local step = require('step')
local circuit = require('circuit')
local precondition = require('precondition')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif b.forced == 1 and not seen.has(step.token) then
    return nil, 'forced'
  end
  if seen.first(step.token) then
    circuit.reset('reset', step.arg(1))
  end
  return nil
end, {})
