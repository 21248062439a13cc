-- Counts reports for one breaker in order, then checks the trip rules.
--
-- Arguments after the header (lib/step.lua), seven for each report:
--   instance, declared layer or "-", generation, permit id, request id or "client sequence",
--   "successes,failures,slow,started,ignored,refused,stale,run,retry_after,took", latency.
-- Result: the counts taken, "|", and a letter for each report: c counted, r repeated,
-- or s, f, i for a probe that succeeded, failed or was ignored.
local step = require('step')
local record = require('record')
local operation = require('operation')
local circuit = require('circuit')
local members = require('members')
local leases = require('leases')
local window = require('window')
local rules = require('rules')
local tally = require('tally')
local seen = require('seen')
local b = record.breaker

local PER_REPORT = 7
local COUNTS = '(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+),(%d+)'
local LATENCY_PERIOD = 5 * 60 * 1000

local sequences = {}
local latency = {}

local function is_new(id)
  local client, sequence = string.match(id, '^(%S+) (%d+)$')
  if not client then
    return seen.first(id)
  end
  local field = 'c:' .. client
  local latest = sequences[field] or string.match(redis.call('HGET', step.key, field) or '0,0', '%d+$')
  if tonumber(sequence) <= tonumber(latest) then
    return false
  end
  sequences[field] = sequence
  record.put(field, string.format('%d,', step.now) .. sequence)
  return true
end

local function parse(text)
  local successes, failures, slow, started, ignored, refused, stale, run, retry_after, took = string.match(text, COUNTS)
  local c = { successes = tonumber(successes), failures = tonumber(failures), slow = tonumber(slow),
    started = tonumber(started), ignored = tonumber(ignored), refused = tonumber(refused), stale = tonumber(stale),
    run = tonumber(run), retry_after = tonumber(retry_after) }
  if step.policy.slow_call > 0 and tonumber(took) >= step.policy.slow_call then
    c.slow = c.successes + c.failures
  end
  return c
end

-- Ends the probe leased under id, if this generation has one.
local function settle(id, c)
  local list = id ~= '' and leases.load() or {}
  local position = leases.find(list, id)
  if not position then
    return nil
  end
  local instance = table.remove(list, position).instance
  leases.store(list)
  tally.flush()
  window.merge(tally.total, c)
  b.probe_at = step.now
  step.changed = true
  if c.failures > 0 or c.slow > 0 and step.policy.slow_percent > 0 then
    members.strike(instance)
    circuit.note_retry_after(c.retry_after)
    circuit.open('probe_failed', {})
    return 'f'
  elseif c.successes == 0 then
    return 'i'
  end
  local m = members.edit(instance)
  m.strike = 0
  m.failing_from = 0
  b.probe_successes = b.probe_successes + 1
  if b.probe_successes >= step.policy.probe_successes then
    circuit.recover()
  end
  return 's'
end

local function add_latency(text)
  for bucket, calls in string.gmatch(text, '(%d+):(%d+)') do
    latency[bucket] = (latency[bucket] or 0) + calls
  end
end

-- Keeps two periods, so that quantiles never start from nothing.
local function save_latency()
  if next(latency) == nil then
    return
  end
  if step.now >= b.latency_at + LATENCY_PERIOD then
    b.latency_before = step.now < b.latency_at + 2 * LATENCY_PERIOD and b.latency or ''
    b.latency = ''
    b.latency_at = step.now
  end
  add_latency(b.latency)
  local parts = {}
  for bucket, calls in pairs(latency) do
    parts[#parts + 1] = string.format('%s:%d', bucket, calls)
  end
  b.latency = table.concat(parts, ',')
end

local function take(first)
  if not is_new(step.arg(first + 4)) then
    return 'r'
  end
  if step.arg(first + 1) ~= b.declared and step.arg(first + 1) ~= '-' then
    tally.flush() -- the policy, and so the window's length, may be about to change
  end
  local m = members.greet(step.arg(first), step.arg(first + 1))
  local generation = step.arg(first + 2)
  local c = parse(step.arg(first + 5))
  add_latency(step.arg(first + 6))
  local verdict = settle(step.arg(first + 3), c)
  if not verdict then
    tally.count(m, c, generation == '' or generation == b.generation)
  end
  return verdict or 'c'
end

-- After a wipe every client still reports the generation it last saw.
-- A breaker that a batch creates adopts it, so those reports are not stale.
local adopted = step.arg(3) ~= '' and step.arg(4) == '' and step.arg(3) or nil

return operation.run(function()
  members.sweep()
  local verdicts = {}
  for first = 1, step.args, PER_REPORT do
    verdicts[#verdicts + 1] = take(first)
  end
  tally.flush()
  rules.check()
  members.save()
  save_latency()
  return tally.close() .. '|' .. table.concat(verdicts)
end, { generation = adopted })
