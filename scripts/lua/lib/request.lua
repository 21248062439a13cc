-- One run of a breaker script: the arguments that all of them start with, and what it has done so far.
--
-- KEYS[1]   the breaker's hash
-- ARGV[1]   a random token, the same on a resend
-- ARGV[2]   the server time after which the request is too late to act on
-- ARGV[3]   the time to use in place of TIME, or 0
-- ARGV[4]   a random number in [0, 10000)
-- ARGV[5]   the change feed's channel
-- ARGV[6]   the breaker's name
-- ARGV[7]   the config file's policy layer for that name
-- ARGV[8]   1 to create a breaker that is missing
-- ARGV[9]   the most members a breaker may have
-- ARGV[10]  how much of the hash to return: none, core or history
-- ARGV[11]  the standing overrides that cover the name (lib/standing.lua)
-- ARGV[12]  an operator's precondition (lib/precondition.lua)
local HEADER = 12

local clock = tonumber(ARGV[3])
if clock == 0 then
  local time = redis.call('TIME')
  clock = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
end

return {
  key = KEYS[1],
  token = ARGV[1],
  deadline = tonumber(ARGV[2]),
  clock = clock,
  random = tonumber(ARGV[4]),
  channel = ARGV[5],
  name = ARGV[6],
  file = ARGV[7],
  create = ARGV[8] == '1',
  max_members = tonumber(ARGV[9]),
  detail = ARGV[10],
  standing = ARGV[11],
  precondition = ARGV[12],
  -- The script's own arguments follow the header.
  arg = function(i) return ARGV[HEADER + i] end,
  args = #ARGV - HEADER,

  now = clock,
  -- These three are set by lib/policy.lua.
  policy = false,
  adaptive = false,
  vote_length = 0,
  -- The time between a client's reports, which report.lua is told.
  pace = 100,
  events = {},
  -- Set when clients must be told.
  changed = false,
}
