-- Counts calls: in the window, for their member, in the series, and for the replica's metrics.
local request = require('request')
local window = require('window')
local circuit = require('circuit')
local members = require('members')
local labels = require('labels')
local series = require('series')
local votes = require('votes')
local b = require('record').breaker

-- total is all that this script has counted, with the probes and the late calls.
local tally = { total = window.counts() }
local pending = window.counts()

function tally.refusals(r)
  pending.refused = pending.refused + r.refused
  pending.stale = pending.stale + r.shadowed.successes + r.shadowed.failures
end

-- Counts outcomes that no rule may use, since their generation has ended. They are in the series as what they were.
function tally.late(successes, failures)
  pending.stale = pending.stale + successes + failures
  tally.total.stale = tally.total.stale - successes - failures
  tally.total.successes = tally.total.successes + successes
  tally.total.failures = tally.total.failures + failures
end

function tally.probe(c)
  tally.flush()
  c.refused = 0
  window.merge(tally.total, c)
end

-- Counts a member's calls; c also has failure_run and retry_after_ms.
function tally.count(m, c)
  c.refused = 0 -- tally.refusals has those
  window.merge(pending, c)
  if not request.adaptive then
    members.count(m, c)
  end
  circuit.note_retry_after(c.retry_after_ms)

  local run = c.failures
  if c.successes > 0 then
    run = c.failure_run
    b.run = 0
    b.run_since = 0
    b.good_reports = b.good_reports + 1
    m.failing_from = 0
  end
  if run > 0 then
    b.run_since = b.run == 0 and request.now or b.run_since
    b.run = b.run + run
    m.failing_from = m.failing_from == 0 and b.good_reports + 1 or m.failing_from
  end
end

-- Moves what was counted into the window. Whatever reads or empties the window calls this first.
function tally.flush()
  b.window = window.add(b.window, request.policy.window, window.BUCKETS, pending)
  labels.save_window()
  window.merge(tally.total, pending)
  pending = window.counts()
end

-- Adds the total to the series, and returns it as text: the counts, ";", and their labels. The votes must have been saved.
function tally.close()
  local c = tally.total
  local text = labels.added()
  series.add(c, string.find(b.votes, 'U=', 1, true) and votes.gauge('U') or 0, text)
  return string.format('%d,%d,%d,%d,%d,%d,%d;', c.successes, c.failures, c.slow, c.started, c.ignored, c.refused, c.stale) .. text
end

return tally
