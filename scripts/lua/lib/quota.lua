-- Holds a fleet to its rate_limit: no sliding period holds more permits than that.
--
-- The field quota has "until:permits," for each slice of time. A permit counts from when it is
-- given until one period after the last moment at which it can reach the dependency.
local request = require('request')
local digits = require('digits')
local b = require('record').breaker

-- It is rateScale in internal/state.
local RATE_SCALE = 100000
local SLICES = 64
-- Room for the network's jitter, as a share of the period and at most.
local JITTER_SHARE = 0.03
local LONGEST_JITTER = 1000
local SHORTEST_REFUNDED = 10000

local quota = {}
local slices
local used = 0

-- The permits that a period may hold, or 0 if there is no limit.
function quota.limit()
  return math.floor(request.policy.rate_limit / RATE_SCALE)
end

function quota.period()
  return request.policy.rate_limit % RATE_SCALE * 1000
end

local function span()
  return quota.period() + math.min(LONGEST_JITTER, JITTER_SHARE * quota.period())
end

-- The permits a second that can be given steadily.
function quota.rate()
  return quota.limit() * 1000 / (span() + quota.period() / SLICES)
end

-- How much of that rate a permit takes if it may be spent for so long, where one that is spent at once takes 1.
function quota.weight(valid)
  return 1 + valid / span()
end

local function load()
  if not slices then
    slices = {}
    for ends, count in string.gmatch(b.quota, '(%d+):(%d+),') do
      if tonumber(ends) > request.now then
        slices[tonumber(ends)] = digits.value[count]
        used = used + digits.value[count]
      end
    end
  end
end

-- How many more permits fit now.
function quota.room()
  load()
  return quota.limit() - used
end

-- How long until some permits stop counting.
function quota.frees_in()
  load()
  local soonest = request.now + span()
  for ends in pairs(slices) do
    soonest = math.min(soonest, ends)
  end
  return soonest - request.now
end

-- Counts permits that may be spent for so long.
function quota.spend(count, valid)
  load()
  local slice = math.floor(quota.period() / SLICES)
  local ends = math.ceil((request.now + valid + span()) / slice) * slice
  slices[ends] = (slices[ends] or 0) + count
  used = used + count
end

-- Takes back permits that expired unspent. It cannot tell when they were given, so it frees the oldest, which errs on the safe side.
-- In a short period they may have stopped counting before the report came.
function quota.refund(count)
  local left = quota.period() >= SHORTEST_REFUNDED and count or 0
  while left > 0 and quota.room() < quota.limit() do
    local oldest = math.huge
    for ends in pairs(slices) do
      oldest = math.min(oldest, ends)
    end
    local freed = math.min(left, slices[oldest])
    slices[oldest] = slices[oldest] > freed and slices[oldest] - freed or nil
    used = used - freed
    left = left - freed
  end
end

function quota.save()
  if slices then
    local parts = {}
    for ends, count in pairs(slices) do
      parts[#parts + 1] = string.format('%d:%d,', ends, count)
    end
    b.quota = table.concat(parts)
  end
end

return quota
