-- Decides one call, and leases a probe if the circuit wants one.
--
-- Arguments after the header (lib/step.lua): instance, declared layer or "-",
-- the permit's id, 1 if the caller counts its own calls.
-- Result: the counts taken, "|", then "allowed,probe,retry_after,serial,reason".
local step = require('step')
local operation = require('operation')
local policy = require('policy')
local members = require('members')
local roll = require('roll')
local declarations = require('declarations')
local probes = require('probes')
local throttle = require('throttle')
local steer = require('steer')
local adaptive = require('adaptive')
local window = require('window')
local tally = require('tally')
local labels = require('labels')
local seen = require('seen')
local b = require('record').breaker

local MAX_RETRY_HINT = 1000
local SHORT_RETRY_HINT = 100

local instance = step.arg(1)
local layer = step.arg(2) ~= '-' and step.arg(2) or nil
local id = step.arg(3)
local self_counting = step.arg(4) == '1'

-- Each of these returns the reason for a refusal or '', how long to wait, and whether the call is a probe.

local function decide_probe(asker)
  local wait = probes.ask(asker, id)
  return wait > 0 and b.state or '', math.min(wait, MAX_RETRY_HINT), wait == 0
end

-- The caller applies no share itself. It gets a leased probe now and then, and a draw while half-open.
local function decide_adaptive(asker)
  local t = throttle.load()
  if b.state == 'half_open' and not self_counting then
    local admitted = step.random * 100 < t.share
    return admitted and '' or 'half_open', admitted and 0 or SHORT_RETRY_HINT, false
  elseif step.now < b.ends_at then
    return 'open', b.ends_at - step.now, false
  end
  local reason, wait, probe = decide_probe(asker)
  if probe and b.state == 'open' and t.looking == 0 then
    b.ends_at = step.now + steer.probe_gap()
  end
  return reason, wait, probe
end

local function decide(asker)
  if b.state == 'closed' then
    if b.ramp > 0 and step.random >= 10000 - math.floor(9000 * (b.since + b.ramp - step.now) / b.ramp) then
      return 'ramp', math.min(math.max(1, math.floor(b.ramp / 10)), MAX_RETRY_HINT), false
    end
    return '', 0, false
  elseif probes.holds(id) then
    return '', 0, true
  elseif step.adaptive and throttle.share() > 0 then
    return decide_adaptive(asker)
  elseif b.state == 'open' then
    local wait = b.ends_at > 0 and b.ends_at - step.now or step.policy.cooldown
    return b.forced == 1 and 'forced_open' or 'open', wait, false
  end
  return decide_probe(asker)
end

-- Shadow from application code counts only if it is this caller's own.
local function in_shadow()
  local code = { shadow = layer and declarations.is_shadow(layer) and 1 or 0 }
  return b.forced == 0 and policy.merge(policy.merge(code, step.file), b.live).shadow == 1
end

local function count(asker, reason, probe)
  local c = window.counts()
  c[reason == '' and 'started' or 'refused'] = probe and 0 or 1
  c.run = 0
  c.retry_after = 0
  tally.count(asker, c)
  labels.add(reason ~= '' and in_shadow() and '+refused=1,' or '')
  tally.flush()
  asker.permits = asker.permits + c.started
  asker.young = asker.young + c.started
  if step.adaptive then
    throttle.offer(1)
    adaptive.weigh(asker, c, nil)
  end
end

return operation.run(function()
  local asker = roll.arrive(instance, '', 0, false)
  if layer or not self_counting then
    declarations.weigh({ instance = instance, layer = layer, called = true })
  end
  local reason, wait, probe = decide(asker)
  if not self_counting and seen.first(step.token) then
    count(asker, reason, probe)
  end
  members.cast(asker)
  roll.save()
  local allowed = reason == '' or in_shadow()
  local serial = reason == '' and not probe and asker.permits or 0
  return string.format('%s|%d,%d,%d,%d,%s', tally.close(), allowed and 1 or 0, probe and 1 or 0, wait, serial, reason)
end, {})
