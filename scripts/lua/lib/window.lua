-- Rolling windows, kept as text with the newest bucket first. Adding to one
-- parses only that bucket. A bucket is its start time, then the seven counts.
local request = require('request')
local digits = require('digits')
local value = digits.value

local BUCKET = '(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+);'

local window = { BUCKETS = 10 }

function window.counts()
  return { successes = 0, failures = 0, slow = 0, started = 0, ignored = 0, refused = 0, stale = 0 }
end

function window.merge(sum, c)
  sum.successes = sum.successes + c.successes
  sum.failures = sum.failures + c.failures
  sum.slow = sum.slow + c.slow
  sum.started = sum.started + c.started
  sum.ignored = sum.ignored + c.ignored
  sum.refused = sum.refused + c.refused
  sum.stale = sum.stale + c.stale
end

-- Calls still running count, or quick failures among slow healthy calls would look like an outage.
function window.volume(c)
  return math.max(c.successes + c.failures, c.started - c.ignored)
end

-- Whether some of the calls in a sum are at least percent of them all. A percent of 0 is a rule that is off.
function window.reaches(sum, part, percent)
  return percent > 0 and part > 0 and part * 100 >= percent * window.volume(sum)
end

-- Drops the buckets that are too old. They are at the end, and there is seldom more than one.
function window.live(text, length)
  if text == '' or value[string.match(text, '^%d+')] <= request.now - length then
    return ''
  end
  while true do
    local newer, start = string.match(text, '^(.*;)(%d+)')
    if not newer or value[start] > request.now - length then
      return text
    end
    text = newer
  end
end

local function with_bucket(older, start, successes, failures, slow, started, ignored, refused, stale)
  local text = digits.text
  return start .. ',' .. text[successes] .. ',' .. text[failures] .. ',' .. text[slow] .. ',' .. text[started] .. ','
    .. text[ignored] .. ',' .. text[refused] .. ',' .. text[stale] .. ';' .. older
end

function window.add(text, length, buckets, c)
  if c.successes + c.failures + c.started + c.ignored + c.refused + c.stale == 0 then
    return text
  end
  local _, last, start, successes, failures, slow, started, ignored, refused, stale = string.find(text, BUCKET)
  if last and request.now < value[start] + math.floor(length / buckets) then
    return with_bucket(string.sub(text, last + 1), start, value[successes] + c.successes, value[failures] + c.failures,
      value[slow] + c.slow, value[started] + c.started, value[ignored] + c.ignored, value[refused] + c.refused,
      value[stale] + c.stale)
  end
  return with_bucket(window.live(text, length), digits.text[request.now], c.successes, c.failures, c.slow, c.started,
    c.ignored, c.refused, c.stale)
end

-- Adds up the buckets of the last window.
function window.sum(text)
  local sum = window.counts()
  local oldest = request.now - request.policy.window
  for start, successes, failures, slow, started, ignored, refused in string.gmatch(text, BUCKET) do
    if value[start] > oldest then
      sum.successes = sum.successes + value[successes]
      sum.failures = sum.failures + value[failures]
      sum.slow = sum.slow + value[slow]
      sum.started = sum.started + value[started]
      sum.ignored = sum.ignored + value[ignored]
      sum.refused = sum.refused + value[refused]
    end
  end
  return sum
end

return window
