-- Counts calls: in the window, for their member, on the chart, and for the replica's metrics.
local step = require('step')
local window = require('window')
local circuit = require('circuit')
local members = require('members')
local labels = require('labels')
local b = require('record').breaker

local BUCKETS = window.BUCKETS
local TIMELINE_WINDOWS = 20
local TIMELINE_BUCKETS = 60

-- total is all that this script has counted, probes included.
local tally = { total = window.counts() }
local pending = window.counts()

-- Counts outcomes whose generation has ended.
function tally.stale(c)
  pending.refused = pending.refused + c.refused
  pending.stale = pending.stale + c.stale + c.successes + c.failures + c.ignored
end

-- Counts a member's outcomes; c also has run and retry_after.
function tally.count(m, c)
  window.merge(pending, c)
  c.refused = 0
  c.stale = 0
  members.count(m, c)
  circuit.note_retry_after(c.retry_after)

  local run = c.failures
  if c.successes > 0 then
    run = c.run
    b.run = 0
    b.run_since = 0
    b.good_reports = b.good_reports + 1
    m.failing_from = 0
  end
  if run > 0 then
    b.run_since = b.run == 0 and step.now or b.run_since
    b.run = b.run + run
    m.failing_from = m.failing_from == 0 and b.good_reports + 1 or m.failing_from
  end
end

-- Moves what was counted into the window. Whatever reads or empties the window calls this first.
function tally.flush()
  b.window = window.add(b.window, step.policy.window, BUCKETS, pending)
  labels.save_window()
  window.merge(tally.total, pending)
  pending = window.counts()
end

-- Charts the total, and returns it as text: the counts, ";", and their labels.
function tally.close()
  local c = tally.total
  b.timeline = window.add(b.timeline, step.policy.window * TIMELINE_WINDOWS, TIMELINE_BUCKETS, c)
  return string.format('%d,%d,%d,%d,%d,%d,%d;', c.successes, c.failures, c.slow, c.started, c.ignored, c.refused, c.stale)
    .. labels.save_timeline(step.policy.window * TIMELINE_WINDOWS)
end

return tally
