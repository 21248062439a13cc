-- Whose policy from application code is in force.
--
-- Shadow is no part of a declaration, since it is each process's own. It is stored with the
-- declaration only while every caller has it, which tells operators that nothing is really refused.
local request = require('request')
local policy = require('policy')
local circuit = require('circuit')
local window = require('window')
local votes = require('votes')
local tally = require('tally')
local b = require('record').breaker

-- How long a declaration outlives the last instance that makes it.
local HOLD = 60000

local code_policy = {}

-- Returns a layer without shadow, and whether it had it.
local function split(layer)
  if not string.find(layer, 'shadow=', 1, true) then
    return layer, false
  end
  local values = policy.merge({}, layer)
  local shadow = values.shadow == 1
  values.shadow = nil
  return policy.encode(values), shadow
end

function code_policy.is_shadow(layer)
  return select(2, split(layer))
end

local function anyone_is_calling()
  tally.flush()
  local sum = window.sum(b.window)
  return sum.started + sum.successes + sum.failures + sum.refused > 0
end

local function is_held()
  return request.now - b.declared_at < HOLD or votes.count('d') > 0
end

local function put_in_force(layer, instance)
  tally.flush() -- the window's length may be about to change
  b.declared = layer
  policy.resolve()
  -- A breaker that is only now being created has had no other policy, and nobody holds a view of it.
  if b.version > 0 then
    circuit.log(b.state, 'policy_declared', { note = '{"actor":"' .. instance .. '","detail":"' .. layer .. '"}' })
  end
end

-- Weighs what a caller says of its policy. caller has:
--   layer       its policy, which may be empty; nil for one that only shows that it is not in shadow mode
--   called      whether it has made calls, or been refused
--   idle        whether it says only that it still holds the breaker
--   instance; member, if it is connected
function code_policy.weigh(caller)
  local in_force, all_shadow = split(b.declared)
  local wanted, shadow = split(caller.layer or in_force)
  local function has_a_say()
    return caller.called or not anyone_is_calling()
  end

  local base = in_force
  if wanted ~= in_force and (in_force == '' or not is_held()) and has_a_say() then
    base = wanted
    b.declaration = b.declaration + 1
    b.declared_by_caller = 0
    b.conflict = ''
    b.conflict_at = 0
  elseif wanted ~= in_force and wanted ~= '' and in_force ~= '' then
    b.conflict = wanted
    b.conflict_at = request.now
  end
  local makes_it = caller.layer and wanted == base and base ~= ''
  if makes_it then
    b.declaration = math.max(1, b.declaration)
    b.declared_at = request.now
    b.declared_by_caller = caller.called and 1 or b.declared_by_caller
  end
  if caller.member and caller.layer then
    caller.member.holds = makes_it and b.declaration or 0
  end

  local mark = all_shadow
  if not caller.idle then
    b.enforced_at = shadow and b.enforced_at or request.now
    if shadow ~= all_shadow and (not shadow or request.now - b.enforced_at >= HOLD) and has_a_say() then
      mark = shadow
    end
  end
  if base ~= in_force or mark ~= all_shadow then
    put_in_force(mark and policy.encode(policy.merge({ shadow = 1 }, base)) or base, caller.instance)
  end
end

-- Starts the declaration's last minute, if this member made it. One that no caller ever made gets none.
function code_policy.release(member)
  if member.holds == b.declaration and b.declaration > 0 then
    b.declared_at = b.declared_by_caller == 1 and request.now or 0
  end
end

return code_policy
