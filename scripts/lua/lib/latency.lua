-- Histograms of successful calls, kept as "bucket:calls" pairs, and what is learned from them.
local request = require('request')
local value = require('digits').value
local b = require('record').breaker

local PERIOD = 5 * 60 * 1000
local FIRST_BOUND = 0.000125
local LAST_BUCKET = 80
local REVIEW_EVERY = 10000
local ENOUGH_CALLS = 30
local SHORTEST_STUCK = 1000

local latency = {}
local histogram = {}

-- Adds a report's histogram. Returns its calls, and the sums of about the seconds that each took, and of their logarithms.
function latency.add(buckets)
  local count = 0
  local seconds = 0
  local logs = 0
  for bucket, calls in pairs(buckets) do
    histogram[bucket] = (histogram[bucket] or 0) + calls
    local took = FIRST_BOUND * 2 ^ ((value[bucket] - 0.5) / 4)
    count = count + calls
    seconds = seconds + calls * took
    logs = logs + calls * math.log(took)
  end
  return count, seconds, logs
end

local function add_stored(text)
  for bucket, calls in string.gmatch(text, '(%d+):(%d+)') do
    histogram[bucket] = (histogram[bucket] or 0) + value[calls]
  end
end

-- A fair deadline is the 99th percentile, rounded down to a doubling of the buckets. A call is stuck at 4 to 8 times that percentile.
local function learn()
  add_stored(b.latency_before)
  local total = 0
  for _, calls in pairs(histogram) do
    total = total + calls
  end
  if total < ENOUGH_CALLS then
    return
  end
  local bucket = LAST_BUCKET + 1
  local slower = 0
  repeat
    bucket = bucket - 1
    slower = slower + (histogram[string.format('%d', bucket)] or 0)
  until slower * 100 > total
  local fair_deadline = math.floor(2 ^ math.floor((bucket - 1) / 4) / 8)
  local stuck_after = math.max(SHORTEST_STUCK, 8 * fair_deadline)
  request.changed = request.changed or stuck_after ~= b.stuck_after or fair_deadline ~= b.fair_deadline
  b.stuck_after = stuck_after
  b.fair_deadline = fair_deadline
  b.learn_at = request.now + REVIEW_EVERY
end

-- Keeps two periods, so that quantiles never start from nothing. Calls in an overload say nothing of healthy ones.
function latency.save()
  if next(histogram) == nil or b.state ~= 'closed' then
    return
  end
  if request.now >= b.latency_at + PERIOD then
    b.latency_before = request.now < b.latency_at + 2 * PERIOD and b.latency or ''
    b.latency = ''
    b.latency_at = request.now
  end
  add_stored(b.latency)
  local parts = {}
  for bucket, calls in pairs(histogram) do
    parts[#parts + 1] = string.format('%s:%d', bucket, calls)
  end
  b.latency = table.concat(parts, ',')
  if request.now >= b.learn_at then
    learn()
  end
end

return latency
