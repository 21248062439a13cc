-- Sets an override, or renews it.
--
-- Arguments after the header (lib/step.lua): open or closed, its length or 0 for ever, the note.
local step = require('step')
local circuit = require('circuit')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if not seen.first(step.token) then
    return
  end
  local to = step.arg(1)
  local length = tonumber(step.arg(2))
  if b.forced == 1 and b.state == to then
    circuit.log(to, 'forced', { note = step.arg(3) })
  else
    circuit.move(to, 'forced', { note = step.arg(3) })
  end
  b.forced = 1
  b.note = step.arg(3)
  b.ends_at = length > 0 and step.now + length or 0
end, {})
