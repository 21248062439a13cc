-- Rolling windows, kept as text with the newest bucket first. Adding to one
-- parses only that bucket. A bucket is its start time, then the seven counts.
local step = require('step')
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

-- Leaves out the running calls that started after every call that has finished.
function window.without_young(c, young)
  c.started = c.started - young
  return c
end

-- Drops the buckets that are too old. They are at the end, and there is seldom more than one.
function window.live(text, length)
  if text == '' or value[string.match(text, '^%d+')] <= step.now - length then
    return ''
  end
  while true do
    local newer, start = string.match(text, '^(.*;)(%d+)')
    if not newer or value[start] > step.now - length then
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
  if last and step.now < value[start] + math.floor(length / buckets) then
    return with_bucket(string.sub(text, last + 1), start, value[successes] + c.successes, value[failures] + c.failures,
      value[slow] + c.slow, value[started] + c.started, value[ignored] + c.ignored, value[refused] + c.refused,
      value[stale] + c.stale)
  end
  return with_bucket(window.live(text, length), digits.text[step.now], c.successes, c.failures, c.slow, c.started,
    c.ignored, c.refused, c.stale)
end

-- The percentage of the finished calls that failed, or that were slow if those are more.
function window.bad_percent(successes, failures, slow)
  return failures + slow == 0 and 0 or math.floor(100 * math.max(failures, slow) / math.max(1, successes + failures))
end

-- Adds up the buckets of the last window. The sum's "worst" is the highest bad_percent of any bucket.
function window.sum(text)
  local sum = window.counts()
  local oldest = step.now - step.policy.window
  sum.worst = 0
  for start, successes, failures, slow, started, ignored, refused in string.gmatch(text, BUCKET) do
    if failures ~= '0' or slow ~= '0' then
      sum.worst = math.max(sum.worst, window.bad_percent(value[successes], value[failures], value[slow]))
    end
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
