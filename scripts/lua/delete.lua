-- Forgets a breaker, and returns it as it was. Its status is forced during an override.
--
-- No arguments after the header (lib/step.lua). For a minute the hash keeps the
-- token, so that a resend neither fails nor deletes the breaker's successor.
local step = require('step')
local operation = require('operation')
local b = require('record').breaker

local TOMBSTONE_LIFETIME = 60000

if redis.call('HGET', step.key, 'deleted_by') == step.token then
  return operation.reply('ok')
end
local reply = operation.run(function()
  return nil, b.forced == 1 and 'forced' or nil
end, { passive = true })
if reply[1] == 'ok' then
  local version = string.format('%d', math.max(b.version + 1, step.now))
  redis.call('UNLINK', step.key)
  redis.call('HSET', step.key, 'deleted_by', step.token, 'version', version)
  redis.call('PEXPIRE', step.key, TOMBSTONE_LIFETIME)
  redis.call('PUBLISH', step.channel, 'v' .. step.name .. '|' .. version .. '||closed|0|0|0|0|0|0||')
end
return reply
