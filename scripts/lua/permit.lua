-- Decides one call, and leases a probe if the circuit wants one.
--
-- Arguments after the header (lib/step.lua): instance, declared layer or "-",
-- the permit's id, 1 if the caller counts its own calls.
-- Result: the counts taken, "|", then "allowed,probe,retry_after,reason".
local step = require('step')
local operation = require('operation')
local members = require('members')
local leases = require('leases')
local window = require('window')
local tally = require('tally')
local seen = require('seen')
local b = require('record').breaker

local MAX_RETRY_HINT = 1000
local MAX_LAPSED_LEASES = 100

local instance = step.arg(1)
local id = step.arg(3)

local function suspicion(m)
  if m.strike > 0 then
    return 1 + m.strike
  end
  return m.failing_from > 0 and m.failing_from <= b.good_reports and 1 or 0
end

-- How much longer the asker must leave a free slot to less suspect members.
local function head_start(asker, list)
  if suspicion(asker) == 0 then
    return 0
  end
  local others = 0
  local ahead = 0
  for name, m in pairs(members.within(members.memory())) do
    if name ~= instance then
      others = others + 1
      ahead = ahead + (suspicion(m) < suspicion(asker) and 1 or 0)
    end
  end
  if ahead == 0 then
    return 0
  end
  local from = math.max(b.since, b.probe_at)
  for _, lease in ipairs(list) do
    from = math.max(from, lease.expires)
  end
  local longest = math.floor(math.min(math.max(b.cooldown, step.policy.cooldown), step.policy.window) / 2)
  return math.max(0, from + math.floor(longest * ahead / others) - step.now)
end

local function grant(list)
  if #list >= step.policy.probes + MAX_LAPSED_LEASES then
    local oldest = 1
    while list[oldest].expires > step.now do
      oldest = oldest + 1
    end
    table.remove(list, oldest)
  end
  list[#list + 1] = { id = id, expires = step.now + step.policy.probe_lease, lapsed = 0, instance = instance }
  step.changed = true
end

-- Returns 0 if the asker holds a lease, or else how long it should wait.
local function ask_for_probe(asker)
  local list = leases.load()
  local held = list[leases.find(list, id) or 0]
  if held and held.expires > step.now then
    return 0
  elseif held or seen.has(id) then
    -- The request was overtaken by its own lease's expiry, or by its own outcome.
    return 1
  end
  for _, lease in ipairs(list) do
    if lease.lapsed == 0 and lease.expires <= step.now then
      lease.lapsed = 1
      members.strike(lease.instance)
    end
  end
  local wait = leases.free_in(list)
  if wait == 0 then
    wait = head_start(asker, list)
  end
  if wait == 0 then
    grant(list)
  end
  leases.store(list)
  return wait
end

-- Returns the reason for a refusal, or '', and how long to wait.
local function decide(asker)
  if b.state == 'closed' then
    if b.ramp > 0 and step.random >= 10000 - math.floor(9000 * (b.since + b.ramp - step.now) / b.ramp) then
      return 'ramp', math.min(math.max(1, math.floor(b.ramp / 10)), MAX_RETRY_HINT)
    end
    return '', 0
  elseif b.state == 'open' then
    return b.forced == 1 and 'forced_open' or 'open', b.ends_at > 0 and b.ends_at - step.now or step.policy.cooldown
  end
  local wait = ask_for_probe(asker)
  return wait > 0 and 'half_open' or '', math.min(wait, MAX_RETRY_HINT)
end

return operation.run(function()
  members.sweep()
  local asker = members.greet(instance, step.arg(2))
  local reason, wait = decide(asker)
  local probe = reason == '' and b.state == 'half_open'
  if step.arg(4) ~= '1' and not probe and seen.first(step.token) then
    local c = window.counts()
    c[reason == '' and 'started' or 'refused'] = 1
    c.retry_after = 0
    tally.count(asker, c, true)
    tally.flush()
  end
  members.save()
  local allowed = reason == '' or step.policy.shadow == 1 and b.forced == 0
  return string.format('%s|%d,%d,%d,%s', tally.close(), allowed and 1 or 0, probe and 1 or 0, wait, reason)
end, {})
