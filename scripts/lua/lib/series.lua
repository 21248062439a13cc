-- What happened to a breaker's calls, over time. Health, incidents and the chart come from it, and nothing empties it.
--
-- A period is "start,length,successes,failures,refused,stuck,labels;", and the newest is first. stuck is the most calls that
-- were stuck at once. The field series has the latest seconds in which anything happened. Earlier ones are joined into
-- longer periods in older_series, which most scripts therefore never read.
local request = require('request')
local record = require('record')
local digits = require('digits')
local window = require('window')
local labels = require('labels')
local b = record.breaker
local value = digits.value

local PERIOD = '(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),([^;]*);'
local SECOND = 1000
local SECONDS_KEPT = 30
local SECONDS_JOINED = 10
local LONGEST_PERIOD = 15 * SECOND
-- It is SeriesMemory in internal/store.
local MEMORY = 10 * 60 * SECOND

local series = {}

local function encode(p)
  local text = digits.text
  return text[p.start] .. ',' .. text[p.length] .. ',' .. text[p.successes] .. ',' .. text[p.failures] .. ','
    .. text[p.refused] .. ',' .. text[p.stuck] .. ',' .. p.labels .. ';'
end

-- Makes p start with an earlier period, and hold its calls too.
local function join(p, start, successes, failures, refused, stuck, text)
  p.start = value[start]
  p.successes = p.successes + value[successes]
  p.failures = p.failures + value[failures]
  p.refused = p.refused + value[refused]
  p.stuck = math.max(p.stuck, value[stuck])
  p.labels = text .. p.labels
end

local function move_oldest_seconds()
  local _, kept = string.find(b.series, '^' .. string.rep('[^;]*;', SECONDS_KEPT))
  local joined = {}
  local p
  for start, length, successes, failures, refused, stuck, text in string.gmatch(string.sub(b.series, kept + 1), PERIOD) do
    if not p or p.ends - value[start] > LONGEST_PERIOD then
      p = { ends = value[start] + value[length], successes = 0, failures = 0, refused = 0, stuck = 0, labels = '' }
      joined[#joined + 1] = p
    end
    join(p, start, successes, failures, refused, stuck, text)
  end
  for i, period in ipairs(joined) do
    period.length = period.ends - period.start
    period.labels = labels.total(period.labels)
    joined[i] = encode(period)
  end
  record.put('older_series', table.concat(joined) .. window.live(redis.call('HGET', request.key, 'older_series') or '', MEMORY))
  b.series = string.sub(b.series, 1, kept)
  b.series_length = SECONDS_KEPT
end

-- Adds counts with their labels, and notes how many calls are stuck.
function series.add(c, stuck, text)
  if c.successes + c.failures + c.refused + stuck == 0 and text == '' then
    return
  end
  local p = { start = request.now, length = SECOND, successes = c.successes, failures = c.failures, refused = c.refused,
    stuck = stuck, labels = text }
  local _, last, start, _, successes, failures, refused, most_stuck, earlier = string.find(b.series, PERIOD)
  -- A change of state starts a period, so that no loss is dated before the override that caused it.
  if last and request.now < value[start] + SECOND and value[start] >= b.since then
    join(p, start, successes, failures, refused, most_stuck, earlier)
    p.labels = text ~= '' and earlier ~= '' and labels.total(p.labels) or p.labels
    b.series = encode(p) .. string.sub(b.series, last + 1)
    return
  end
  b.series = encode(p) .. b.series
  b.series_length = b.series_length + 1
  if b.series_length >= SECONDS_KEPT + SECONDS_JOINED then
    move_oldest_seconds()
  end
end

return series
