-- Sets the breaker's own override, or renews it.
--
-- Arguments after the header (lib/request.lua): open or closed; its length, 0 for ever,
-- or "@" and the time of its end; the note.
local request = require('request')
local circuit = require('circuit')
local precondition = require('precondition')
local seen = require('seen')

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  end
  if seen.first(request.token) then
    local ends = string.match(request.arg(2), '^@(%d+)')
    local length = ends and math.max(1, tonumber(ends) - request.clock) or tonumber(request.arg(2))
    circuit.force(request.arg(1), length, request.arg(3))
  end
  return nil
end, {})
