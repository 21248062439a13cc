-- Removes the config file's policies, unless others have been published since the replica read them.
--
-- KEYS[1]  the namespace's meta hash
-- ARGV     the id that the replica read
-- Reply: 1 if there are none now, and otherwise 0.
local held = redis.call('HGET', KEYS[1], 'policies_id')
if held and held ~= ARGV[1] then
  return 0
end
redis.call('HDEL', KEYS[1], 'policies_id', 'policies', 'published_by', 'publisher', 'policies_held_at')
return 1
