-- Replaces the standing overrides, unless they have changed since the replica read them.
--
-- KEYS[1]  the namespace's meta hash
-- ARGV     the server time after which it is too late, the channel, the id that the replica read, a new id, the new list
-- Reply: ok, late or changed.
local held = redis.call('HGET', KEYS[1], 'standing_id') or ''
local time = redis.call('TIME')
if held == ARGV[4] then
  return 'ok'
elseif tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000) > tonumber(ARGV[1]) then
  return 'late'
elseif held ~= ARGV[3] then
  return 'changed'
end
redis.call('HSET', KEYS[1], 'standing_id', ARGV[4], 'standing', ARGV[5])
redis.call('PUBLISH', ARGV[2], 'o')
return 'ok'
