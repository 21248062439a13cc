-- Ends the override, if there is one.
--
-- Argument after the header (lib/step.lua): the note.
local step = require('step')
local circuit = require('circuit')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if seen.first(step.token) and b.forced == 1 then
    circuit.end_override('released', step.arg(1))
  end
end, {})
