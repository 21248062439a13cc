-- Adds names to the index while it has room.
--
-- KEYS[1]  the index
-- ARGV     the most names it may hold, then the names
-- Reply: the names that did not fit.
local room = tonumber(ARGV[1]) - redis.call('ZCARD', KEYS[1])
local refused = {}
for i = 2, #ARGV do
  if room > 0 then
    room = room - redis.call('ZADD', KEYS[1], 0, ARGV[i])
  elseif not redis.call('ZSCORE', KEYS[1], ARGV[i]) then
    refused[#refused + 1] = ARGV[i]
  end
end
return refused
