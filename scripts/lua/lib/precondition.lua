-- Lets an operator act only on the breaker as they saw it. Its tag is "serial-time" of the
-- latest operator's action, or 0 if there has been none; Breaker.Tag in internal/store is the same.
-- request.precondition is the tags that will do, as ",tag,tag,", or empty if any will.
local request = require('request')
local seen = require('seen')

local precondition = {}

function precondition.fails()
  -- A resend finds the tag that its first run made.
  if request.precondition == '' or seen.has(request.token) then
    return false
  end
  local serial, at = string.match(redis.call('HGET', request.key, 'last_action') or '', '^(%d+)|(%d+)|')
  return not string.find(request.precondition, serial and ',' .. serial .. '-' .. at .. ',' or ',0,', 1, true)
end

return precondition
