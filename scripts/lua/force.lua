-- Sets the breaker's own override, or renews it.
--
-- Arguments after the header (lib/step.lua): open or closed; its length, 0 for ever,
-- or "@" and the time of its end; the note.
local step = require('step')
local circuit = require('circuit')
local precondition = require('precondition')
local seen = require('seen')

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  end
  if seen.first(step.token) then
    local ends = string.match(step.arg(2), '^@(%d+)')
    local length = ends and math.max(1, tonumber(ends) - step.clock) or tonumber(step.arg(2))
    circuit.force(step.arg(1), length, step.arg(3))
  end
  return nil
end, {})
