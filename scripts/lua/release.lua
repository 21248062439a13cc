-- Ends the breaker's own override. Its status is forced if there is only a standing one.
--
-- Argument after the header (lib/step.lua): the note.
-- Result: "unchanged" if there was no override.
local step = require('step')
local circuit = require('circuit')
local precondition = require('precondition')
local standing = require('standing')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif seen.has(step.token) then
    return nil
  elseif circuit.standing_id() then
    return nil, 'forced'
  end
  seen.first(step.token)
  if b.forced == 0 then
    return 'unchanged'
  end
  circuit.end_override('released', step.arg(1))
  standing.follow()
  return nil
end, {})
