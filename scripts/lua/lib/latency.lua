-- Histograms of successful calls, kept as "bucket:calls" pairs, and what adaptive mode learns from them.
local step = require('step')
local throttle = require('throttle')
local value = require('digits').value
local b = require('record').breaker

local PERIOD = 5 * 60 * 1000
local LAST_BUCKET = 80
local REVIEW_EVERY = 10000
local ENOUGH_CALLS = 30
local SHORTEST_HANG = 1000

local latency = {}
local histogram = {}

function latency.add(text)
  for bucket, calls in string.gmatch(text, '(%d+):(%d+)') do
    histogram[bucket] = (histogram[bucket] or 0) + value[calls]
  end
end

-- "usual" is the 99th percentile, rounded down to a doubling of the buckets. A hang is 4 to 8 times that percentile.
local function learn(t)
  latency.add(b.latency_before)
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
  t.usual = math.floor(2 ^ math.floor((bucket - 1) / 4) / 8)
  t.hang = math.max(SHORTEST_HANG, 8 * t.usual)
  t.review_at = step.now + REVIEW_EVERY
end

-- Keeps two periods, so that quantiles never start from nothing.
function latency.save()
  if next(histogram) == nil then
    return
  end
  if step.now >= b.latency_at + PERIOD then
    b.latency_before = step.now < b.latency_at + 2 * PERIOD and b.latency or ''
    b.latency = ''
    b.latency_at = step.now
  end
  latency.add(b.latency)
  local parts = {}
  for bucket, calls in pairs(histogram) do
    parts[#parts + 1] = string.format('%s:%d', bucket, calls)
  end
  b.latency = table.concat(parts, ',')
  if step.adaptive and step.now >= throttle.load().review_at then
    learn(throttle.load())
  end
end

return latency
