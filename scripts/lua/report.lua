-- Counts reports for one breaker in order, then acts on them.
--
-- Arguments after the header (lib/step.lua), nine for each report: instance, declared layer or "-",
-- generation, permit id, client, presence, numbers, latency, labels. Report in internal/state documents them.
-- The numbers are those that parse names, and then a trial's if the caller knows of steps.
-- Result: the counts taken, "|", and a letter for each report: c counted, r repeated,
-- or s, f, i for a probe that succeeded, failed or was ignored.
local step = require('step')
local record = require('record')
local operation = require('operation')
local circuit = require('circuit')
local members = require('members')
local membership = require('membership')
local declarations = require('declarations')
local probes = require('probes')
local window = require('window')
local verdict = require('verdict')
local throttle = require('throttle')
local adaptive = require('adaptive')
local latency = require('latency')
local tally = require('tally')
local labels = require('labels')
local seen = require('seen')
local digits = require('digits')
local b = record.breaker

local PER_REPORT = 9
local NUMBERS = '^' .. string.rep('(%d+),?', 16) .. '(.*)'
local TRIAL = '(%d+),(%d+),(%d+),(%d+),(%d+)'

local sequences = {}

local function parse(first)
  local n = digits.value
  local successes, failures, slow, started, ignored, refused, stale, run, retry_after,
    took, sequence, stream, serial, young, cut_off, overdue, rest = string.match(step.arg(first + 6), NUMBERS)
  local r = {
    instance = step.arg(first), layer = step.arg(first + 1), generation = step.arg(first + 2),
    permit = step.arg(first + 3), client = step.arg(first + 4), presence = step.arg(first + 5),
    latency = step.arg(first + 7), successes = n[successes], failures = n[failures], slow = n[slow],
    started = n[started], ignored = n[ignored], refused = n[refused], stale = n[stale], run = n[run],
    retry_after = n[retry_after], took = n[took], sequence = n[sequence], stream = n[stream], serial = n[serial],
    young = n[young], cut_off = n[cut_off], overdue = n[overdue], labels = step.arg(first + 8),
  }
  if rest ~= '' then
    local number, began, good, bad, bad_run = string.match(rest, TRIAL)
    r.trial = { step = n[number], started = n[began], successes = n[good], failures = n[bad], run = n[bad_run] }
  end
  return r
end

-- Whether a report has not been counted before. One with no permit or sequence is known by its place in this script.
local function is_new(r, first)
  if r.permit ~= '' or r.sequence == 0 then
    return seen.first(r.permit ~= '' and r.permit or string.format('%d', first) .. step.token)
  end
  local field = 'c:' .. r.client
  local latest = sequences[field] or digits.value[string.match(redis.call('HGET', step.key, field) or '0,0', ',(%d+)')]
  if r.sequence <= latest then
    return false
  end
  sequences[field] = r.sequence
  record.put(field, digits.text[step.now] .. ',' .. digits.text[r.sequence])
  return true
end

-- Judges a single outcome's duration.
local function judge_time(r)
  local p = step.policy
  if p.hang_after > 0 and r.took >= p.hang_after then
    r.failures = r.successes + r.failures + r.ignored
    r.run = r.failures
    r.successes = 0
    r.ignored = 0
  end
  if p.slow_call > 0 and r.took >= p.slow_call then
    r.slow = r.successes + r.failures
  end
end

local function count(m, r)
  tally.count(m, r)
  labels.add(r.labels)
  if r.client ~= '' then
    m.young = r.young
    m.cut_off = r.cut_off
  else
    -- The permits given out after this one are the young calls. Without a permit there is no telling.
    m.young = r.serial > 0 and math.max(0, math.min(m.young, m.permits - r.serial)) or 0
  end
  if r.cut_off == 1 and b.cut_off_at == 0 then
    b.cut_off_at = step.now
  end
  if step.adaptive then
    adaptive.weigh(m, r, r.trial)
  end
end

-- Stale failures have no kinds, but what shadow mode let through is counted in any generation.
local function count_stale(r)
  tally.stale(r)
  if r.client == '' and r.permit ~= '' and r.generation == b.generation then
    -- Only shadow mode gives a permit, other than a probe's, in a generation that admits no calls.
    labels.add(r.labels .. string.format('+successes=%d,+failures=%d,', r.successes, r.failures))
  else
    labels.add(r.failures == 0 and r.labels or string.match(r.labels, '%+.*') or '')
  end
end

local function note_demand(r)
  -- A call with a permit was counted when it asked. Other callers may leave their starts out.
  local calls = r.started
  if r.stream == 0 and (r.permit == '' or r.client ~= '') then
    calls = math.max(calls, r.successes + r.failures)
  end
  throttle.offer(calls + r.refused)
  if r.overdue > 0 and step.policy.hang_after == 0 then
    adaptive.forgive(r.overdue)
  end
end

local function take(r)
  local m, connection = membership.arrive(r.instance, r.client, r.stream, r.presence == 'idle')
  if r.layer ~= '-' then
    local called = m.window ~= '' or r.started + r.successes + r.failures + r.ignored + r.refused + r.stale > 0
    declarations.weigh({
      instance = r.instance, connection = connection, layer = r.layer, called = called, idle = r.presence == 'idle',
    })
  end
  judge_time(r)
  latency.add(r.latency)
  if step.adaptive then
    note_demand(r)
  end
  local prober = probes.take_lease(r.permit)
  if prober and not circuit.admits() then
    tally.flush()
    window.merge(tally.total, r)
    labels.add_probe(r.labels)
    probes.settle(prober, r)
  elseif circuit.admits() and (prober or r.generation == '' or r.generation == b.generation) then
    count(m, r)
  else
    count_stale(r)
  end
  members.cast(m)
  if not prober then
    return 'c'
  end
  return (r.failures > 0 or r.slow > 0 and step.policy.slow_percent > 0) and 'f' or r.successes > 0 and 's' or 'i'
end

local function handle(first)
  local r = parse(first)
  if r.presence == 'disconnected' or r.presence == 'exited' then
    local connection = membership.leave(r.instance, r.client, r.stream, r.presence == 'exited')
    if connection then
      declarations.release(connection)
    end
    return 'c'
  end
  return is_new(r, first) and take(r) or 'r'
end

-- After a wipe every client still reports the generation it last saw.
-- A breaker that a batch creates adopts it, so those reports are not stale.
local adopted = step.arg(3) ~= '' and step.arg(4) == '' and step.arg(3) or nil

return operation.run(function()
  local letters = {}
  for first = 1, step.args, PER_REPORT do
    letters[#letters + 1] = handle(first)
  end
  tally.flush()
  latency.save()
  verdict.reach()
  membership.save()
  return tally.close() .. '|' .. table.concat(letters)
end, { generation = adopted })
