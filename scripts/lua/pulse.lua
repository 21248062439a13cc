-- Proves that the store takes writes and that the feed delivers, and trades the config file's policies.
--
-- KEYS[1]  the namespace's meta hash
-- ARGV     format version, channel, replica id, a random token, the id of the policies that the
--          replica uses, the id and text of its own file's policies, 1 to publish them even if others are there,
--          a token that is the same each time that publication is tried, the identity that the replica knew
-- Reply: format version, time, the store's identity (new after a wipe), the policies' id,
-- their text unless the replica already uses them, and when the store was found wiped, if it was.
local meta = redis.call('HMGET', KEYS[1], 'format', 'identity', 'policies_id', 'published_by', 'wiped_at')
if meta[1] and meta[1] ~= ARGV[1] then
  return { meta[1], '0', '', '', '', '' }
end

local identity = meta[2] or ARGV[4]
local policies_id = meta[3] or ''
redis.call('HSET', KEYS[1], 'format', ARGV[1], 'identity', identity)
if ARGV[6] ~= '' and (policies_id == '' or ARGV[8] == '1' and meta[4] ~= ARGV[9]) then
  policies_id = ARGV[6]
  redis.call('HSET', KEYS[1], 'policies_id', policies_id, 'policies', ARGV[7], 'published_by', ARGV[9])
end

local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
local wiped_at = meta[5] or ''
if wiped_at == '' and ARGV[10] ~= '' and ARGV[10] ~= identity then
  wiped_at = string.format('%d', now)
  redis.call('HSET', KEYS[1], 'wiped_at', wiped_at)
end
local policies = policies_id ~= ARGV[5] and redis.call('HGET', KEYS[1], 'policies') or ''
redis.call('PUBLISH', ARGV[2], 'p' .. ARGV[3] .. '|' .. policies_id)
return { ARGV[1], string.format('%d', now), identity, policies_id, policies, wiped_at }
