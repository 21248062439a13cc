-- Decides one call for a caller that asks each time.
--
-- Arguments after the header (lib/request.lua): instance, the policy in its code or "-", the permit's id,
-- 1 if the caller counts its own calls, the call's priority, and its cost.
-- Result: the counts taken, "|", then "allowed,probe,retry_after,serial,reason". The reason is "cost" if the quota can never grant it.
local request = require('request')
local object = require('object')
local operation = require('operation')
local policy = require('policy')
local members = require('members')
local membership = require('membership')
local code_policy = require('code_policy')
local probes = require('probes')
local permits = require('permits')
local quota = require('quota')
local adaptive = require('adaptive')
local verdict = require('verdict')
local tally = require('tally')
local labels = require('labels')
local seen = require('seen')
local b = require('record').breaker

local LONGEST_RAMP_HINT = 1000
local NONE = object.wrap()

local instance = request.arg(1)
local layer = request.arg(2) ~= '-' and request.arg(2) or nil
local id = request.arg(3)
local self_counting = request.arg(4) == '1'
local cost = tonumber(request.arg(6))
local member = members.id('', instance)

-- Returns the reason for a refusal or '', and how long to wait.
local function decide(asker)
  if b.ramp > 0 and request.random >= 10000 - math.floor(9000 * (b.since + b.ramp - request.now) / b.ramp) then
    return 'ramp', math.min(math.max(1, math.floor(b.ramp / 10)), LONGEST_RAMP_HINT)
  elseif not permits.are_needed() or probes.holds(id) then
    return '', 0
  elseif self_counting and seen.has(id) then -- the request was overtaken by its own outcome
    return b.state, 1
  end
  local count, _, wait, reason = permits.ask(asker, member, object.wrap({ priority = request.arg(5), costs = { cost } }), id)
  return count > 0 and '' or reason, count > 0 and 0 or math.max(1, wait)
end

-- Shadow from application code counts only if it is this caller's own.
local function in_shadow(reason)
  local code = { shadow = layer and code_policy.is_shadow(layer) and 1 or 0 }
  return reason ~= 'forced_open' and policy.merge(policy.merge(code, request.file), b.live).shadow == 1
end

local function count(asker, reason)
  local c = object.wrap({ late = NONE, shadowed = NONE })
  if reason ~= '' then
    c.refused = 1
    c.held_back = reason == b.state and 1 or 0
    tally.refusals(c)
    labels.add('+' .. reason .. '=1,' .. (in_shadow(reason) and '+refused=1,' or ''))
  elseif b.state == 'closed' or request.adaptive then
    c.started = 1
    tally.count(asker, c)
    asker.permits = asker.permits + 1
    asker.J = asker.J + 1
    asker.R = asker.R + 1
  end
  tally.flush()
  members.note_call(asker)
  if request.adaptive and b.forced == 0 then
    adaptive.weigh(asker, c, 0, 0, 0)
  end
end

return operation.run(function()
  probes.expire()
  local asker = members.edit(member, instance)
  membership.arrive(asker, 0, false)
  if layer or not self_counting then
    code_policy.weigh({ instance = instance, layer = layer, called = true })
  end
  adaptive.follow_circuit()
  if b.state ~= 'closed' then
    verdict.reach()
  end
  local reason = 'cost'
  local wait = quota.limit()
  if wait == 0 or cost <= wait then
    local decided, retry_after = decide(asker)
    reason = decided
    wait = retry_after
    if not self_counting and seen.first(request.token) then
      count(asker, reason)
    end
  end
  members.cast(asker)
  permits.save()
  membership.save()
  local allowed = reason == '' or reason ~= 'cost' and in_shadow(reason)
  local probe = reason == '' and b.state ~= 'closed'
  local serial = reason == '' and (request.adaptive or not probe) and asker.permits or 0
  return string.format('%s|%d,%d,%d,%d,%s', tally.close(), allowed and 1 or 0, probe and 1 or 0, wait, serial, reason)
end, {})
