-- Forgets a breaker, and returns it as it was. Its status is forced while it has an override of its own.
--
-- Argument after the header (lib/step.lua): the note. For a day the hash keeps the token, so that a resend
-- neither fails nor deletes the breaker's successor, and one event, with which a successor's history starts.
-- Result: that event.
local step = require('step')
local operation = require('operation')
local circuit = require('circuit')
local precondition = require('precondition')
local history = require('history')
local b = require('record').breaker

local TOMBSTONE_LIFETIME = 24 * 3600 * 1000

if redis.call('HGET', step.key, 'deleted_by') == step.token then
  return operation.reply('ok')
end
local reply = operation.run(function()
  return nil, precondition.fails() and 'changed' or circuit.has_own_override() and 'forced' or nil
end, { passive = true })
if reply[1] == 'ok' then
  local version = string.format('%d', math.max(b.version + 1, step.now))
  redis.call('UNLINK', step.key)
  b.state = 'closed'
  b.events = 0
  reply[4] = history.add('closed', 'deleted', { note = step.arg(1) })
  redis.call('HSET', step.key, 'deleted_by', step.token, 'version', version, 'events', '1')
  redis.call('PEXPIRE', step.key, TOMBSTONE_LIFETIME)
  redis.call('PUBLISH', step.channel, 'v' .. step.name .. '|' .. version .. '||closed|0|0|0|0|0|0||')
end
return reply
