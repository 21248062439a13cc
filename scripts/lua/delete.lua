-- Forgets a breaker, and returns it as it was. Its status is forced while it has an override of its own.
--
-- Argument after the header (lib/request.lua): the note. For a day the hash keeps the token, so that a resend
-- neither fails nor deletes the breaker's successor, and one event, with which a successor's history starts.
-- Result: that event.
local request = require('request')
local operation = require('operation')
local circuit = require('circuit')
local precondition = require('precondition')
local history = require('history')
local b = require('record').breaker

local TOMBSTONE_LIFETIME = 24 * 3600 * 1000

if redis.call('HGET', request.key, 'deleted_by') == request.token then
  return operation.reply('ok')
end
local reply = operation.run(function()
  return nil, precondition.fails() and 'changed' or circuit.has_own_override() and 'forced' or nil
end, { passive = true })
if reply[1] == 'ok' then
  local version = string.format('%d', math.max(b.version + 1, request.now))
  redis.call('UNLINK', request.key)
  b.state = 'closed'
  b.events = 0
  reply[4] = history.add('closed', 'deleted', { note = request.arg(1) })
  redis.call('HSET', request.key, 'deleted_by', request.token, 'version', version, 'events', '1')
  redis.call('PEXPIRE', request.key, TOMBSTONE_LIFETIME)
  redis.call('PUBLISH', request.channel, 'v' .. request.name .. '|' .. version .. '||closed|0|0|0|0|0|1|0|0||')
end
return reply
