-- Who may probe, and what a probe's result leads to.
local step = require('step')
local circuit = require('circuit')
local ballots = require('ballots')
local members = require('members')
local leases = require('leases')
local seen = require('seen')
local b = require('record').breaker

local MAX_LAPSED_LEASES = 100

local probes = {}

local function note_failed_probe(m)
  b.strikes = b.strikes + 1
  members.set_probe_failure(m, b.strikes)
end

local function failed_last_probe(m)
  return m.probe_failure > 0 and m.probe_failure == b.strikes
end

local function was_failing_alone(m)
  return m.probe_failure == 0 and m.failing_from > 0 and m.failing_from <= b.good_reports
end

local function others_are_connected(m)
  return ballots.count()('h') > (ballots.ends[m.hold] > step.now and 1 or 0)
end

-- How much longer a suspect asker must leave a free slot to less suspect members. The wait grows with
-- the share of those, so even when all have failed a probe they take turns, and a sick one cannot always be first.
local function head_start(asker, list)
  local others = b.members - 1
  if others <= 0 or asker.probe_failure == 0 and not was_failing_alone(asker) then
    return 0
  end
  local more_suspect = asker.probe_failure > 0 and math.min(b.suspects - 1, b.strikes - asker.probe_failure) or b.suspects
  local ahead = others - math.max(0, math.min(more_suspect, others))
  local cooldown = math.max(b.cooldown, step.policy.cooldown)
  local wait = math.floor(math.floor(math.min(cooldown, step.policy.window) / 2) * ahead / others)
  -- Its failed probe left the circuit half-open for the others, so it serves the cooldown alone.
  if failed_last_probe(asker) and b.probe_at > b.since and others_are_connected(asker) then
    wait = cooldown
  end
  local from = math.max(b.since, b.probe_at)
  for _, lease in ipairs(list) do
    from = math.max(from, lease.expires)
  end
  return wait > 0 and math.max(0, from + wait - step.now) or 0
end

local function grant(list, id, instance)
  if #list >= step.policy.probes + MAX_LAPSED_LEASES then
    local oldest = 1
    while list[oldest].expires > step.now do
      oldest = oldest + 1
    end
    table.remove(list, oldest)
  end
  list[#list + 1] = { id = id, expires = step.now + step.policy.probe_lease, lapsed = 0, instance = instance }
  -- An adaptive circuit may lease many probes a second, which are not worth telling every client.
  step.changed = step.changed or not step.adaptive
end

-- Whether a request with this id has been granted a lease that still holds its slot.
function probes.holds(id)
  local list = leases.load()
  local held = list[leases.find(list, id) or 0]
  return held and held.expires > step.now
end

-- Leases a probe under id and returns 0, or else returns how long the asker should wait.
function probes.ask(asker, id)
  local list = leases.load()
  if leases.find(list, id) or seen.has(id) then
    -- The request was overtaken by its own lease's expiry, or by its own outcome.
    return 1
  end
  for _, lease in ipairs(list) do
    if lease.lapsed == 0 and lease.expires <= step.now then
      lease.lapsed = 1
      note_failed_probe(members.find(lease.instance) or members.edit(members.DEPARTED))
    end
  end
  local wait = leases.free_in(list)
  if wait == 0 and not step.adaptive then
    wait = head_start(asker, list)
  end
  if wait == 0 then
    grant(list, id, asker.instance)
  end
  leases.store(list)
  return wait
end

-- Ends the lease with this id. Returns the instance that held it, or nil if this generation has no such lease.
function probes.take_lease(id)
  local list = id ~= '' and leases.load() or {}
  local position = leases.find(list, id)
  if not position then
    return nil
  end
  local instance = table.remove(list, position).instance
  leases.store(list)
  return instance
end

-- Acts on a probe's outcome, in a circuit that is not adaptive.
function probes.settle(instance, c)
  local m = members.edit(instance)
  b.probe_at = step.now
  step.changed = true
  if c.failures > 0 or c.slow > 0 and step.policy.slow_percent > 0 then
    -- A suspect's failure does not shut out the connected instances that have yet to try,
    -- unless the dependency asked for a wait.
    local excused = c.retry_after == 0 and (failed_last_probe(m) or was_failing_alone(m)) and others_are_connected(m)
    note_failed_probe(m)
    if not excused then
      circuit.note_retry_after(c.retry_after)
      circuit.open('probe_failed', { labels = c.labels })
    end
  elseif c.successes > 0 then
    members.set_probe_failure(m, 0)
    m.failing_from = 0
    b.probe_successes = b.probe_successes + 1
    if b.probe_successes >= step.policy.probe_successes then
      circuit.recover()
    end
  end
end

return probes
