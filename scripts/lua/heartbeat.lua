-- Proves that the store takes writes and that the feed delivers, and trades what a whole namespace shares.
--
-- KEYS[1]  the namespace's meta hash
-- ARGV     format version, channel, replica id, a random token, the id of the policies that the
--          replica uses, the id and text of its own file's policies, 1 to publish them even if others are there,
--          a token that is the same each time that publication is tried, the identity that the replica knew,
--          the id of the standing overrides that it knows, and its name for people
-- Reply: field and value pairs. They are those of the hash, less the policies and the standing overrides
-- if the replica has them; "time", in microseconds; and "replaced" if this run replaced other policies.
local FIELDS = {
  'format', 'identity', 'policies_id', 'published_by', 'publisher', 'policies_held_at', 'wiped_at', 'standing_id',
}
local meta = {}
local stored = redis.call('HMGET', KEYS[1], unpack(FIELDS))
for i, field in ipairs(FIELDS) do
  meta[field] = stored[i] or ''
end
-- An older format is taken over, which stops the replicas that write it. Each breaker is migrated when a script reaches it.
if meta.format ~= '' and (tonumber(meta.format) or math.huge) > tonumber(ARGV[1]) then
  return { 'format', meta.format }
end

local time = redis.call('TIME')
local now = string.format('%d', tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000))
local reply = { 'time', time[1] .. string.format('%06d', tonumber(time[2])) }

local function set(field, value)
  meta[field] = value
  redis.call('HSET', KEYS[1], field, value)
end

local function tell(field, value)
  reply[#reply + 1] = field
  reply[#reply + 1] = value or ''
end

set('format', ARGV[1])
if meta.identity == '' then
  set('identity', ARGV[4])
end
if ARGV[6] ~= '' and (meta.policies_id == '' or ARGV[8] == '1' and meta.published_by ~= ARGV[9]) then
  if meta.policies_id ~= ARGV[6] then
    tell('replaced', meta.policies_id)
    set('publisher', ARGV[6] .. '|' .. now .. '|' .. ARGV[12])
  end
  set('policies_id', ARGV[6])
  set('policies', ARGV[7])
  set('published_by', ARGV[9])
end
if ARGV[6] ~= '' and ARGV[6] == meta.policies_id then
  set('policies_held_at', now)
end
if meta.wiped_at == '' and ARGV[10] ~= '' and ARGV[10] ~= meta.identity then
  set('wiped_at', now)
end

for _, field in ipairs(FIELDS) do
  tell(field, meta[field])
end
if meta.policies_id ~= ARGV[5] then
  tell('policies', redis.call('HGET', KEYS[1], 'policies'))
end
if meta.standing_id ~= ARGV[11] then
  tell('standing', redis.call('HGET', KEYS[1], 'standing'))
end
redis.call('PUBLISH', ARGV[2], 'p' .. ARGV[3] .. '|' .. meta.policies_id)
return reply
