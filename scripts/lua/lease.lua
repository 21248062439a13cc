-- Takes or renews a job that one replica does at a time, and trades the job's state.
--
-- KEYS[1]  the job's hash
-- ARGV     replica id, how long to hold the job (0 gives it up), 1 to leave a hash that has vanished to
--          its last holder, the revision that the replica has, a new revision or '', the new state, the status
-- Reply: 1 if the replica holds the job, the revision, the state unless the replica has it, and the status.
local LIFETIME = 30 * 24 * 3600 * 1000

local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
local length = tonumber(ARGV[2])
local stored = redis.call('HMGET', KEYS[1], 'holder', 'held_until', 'revision', 'status')
local revision = stored[3] or ''
local status = stored[4] or ''

-- A hold that ends far off was taken before the clock stepped back.
local left = tonumber(stored[2] or '0') - now
if stored[1] ~= ARGV[1] and (length == 0 or left > 0 and left <= 2 * length) or not stored[1] and ARGV[3] == '1' then
  return { '0', '', '', status }
end

redis.call('HSET', KEYS[1], 'holder', ARGV[1], 'held_until', string.format('%d', now + length))
redis.call('PEXPIRE', KEYS[1], LIFETIME)
if revision ~= ARGV[4] then
  return { '1', revision, redis.call('HGET', KEYS[1], 'state') or '', status }
end
if ARGV[5] ~= '' then
  revision = ARGV[5]
  redis.call('HSET', KEYS[1], 'revision', revision, 'state', ARGV[6])
end
if ARGV[7] ~= '' then
  status = ARGV[7]
  redis.call('HSET', KEYS[1], 'status', status)
end
return { '1', revision, '', status }
