-- Ends the breaker's own override. Its status is forced if there is only a standing one.
--
-- Argument after the header (lib/request.lua): the note.
-- Result: "unchanged" if there was no override.
local request = require('request')
local circuit = require('circuit')
local precondition = require('precondition')
local standing = require('standing')
local seen = require('seen')
local b = require('record').breaker

return require('operation').run(function()
  if precondition.fails() then
    return nil, 'changed'
  elseif seen.has(request.token) then
    return nil
  elseif circuit.standing_id() then
    return nil, 'forced'
  end
  seen.first(request.token)
  if b.forced == 0 then
    return 'unchanged'
  end
  circuit.end_override('released', request.arg(1))
  standing.follow()
  return nil
end, {})
