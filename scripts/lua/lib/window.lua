-- Rolling windows, kept as text with the newest bucket first. Adding to one
-- parses only that bucket. A bucket is its start time, then the seven counts.
local step = require('step')

local BUCKET = '(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+);'
local FORMAT = '%d,%d,%d,%d,%d,%d,%d,%d;'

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

function window.live(text, length)
  local from = 1
  while from <= #text do
    local _, last, start = string.find(text, '^(%d+)[^;]*;', from)
    if tonumber(start) <= step.now - length then
      return string.sub(text, 1, from - 1)
    end
    from = last + 1
  end
  return text
end

function window.add(text, length, buckets, c)
  if c.successes + c.failures + c.started + c.ignored + c.refused + c.stale == 0 then
    return text
  end
  local _, last, start, successes, failures, slow, started, ignored, refused, stale = string.find(text, BUCKET)
  if last and step.now < tonumber(start) + math.floor(length / buckets) then
    return string.format(FORMAT, tonumber(start), successes + c.successes, failures + c.failures, slow + c.slow,
      started + c.started, ignored + c.ignored, refused + c.refused, stale + c.stale) .. string.sub(text, last + 1)
  end
  return string.format(FORMAT, step.now, c.successes, c.failures, c.slow, c.started, c.ignored, c.refused, c.stale)
    .. window.live(text, length)
end

function window.sum(text)
  local sum = window.counts()
  local oldest = step.now - step.policy.window
  for start, successes, failures, slow, started, ignored, refused in string.gmatch(text, BUCKET) do
    if tonumber(start) <= oldest then
      break
    end
    sum.successes = sum.successes + successes
    sum.failures = sum.failures + failures
    sum.slow = sum.slow + slow
    sum.started = sum.started + started
    sum.ignored = sum.ignored + ignored
    sum.refused = sum.refused + refused
  end
  return sum
end

return window
