-- The roll of members. It mirrors Member in internal/state, which documents the fields.
-- A member is the field m:<instance>; the field c:<client> is a client's latest report.
local step = require('step')
local record = require('record')
local policy = require('policy')
local circuit = require('circuit')
local b = record.breaker

local SWEEP_EVERY = 10000
-- A report older than this is refused as late, so its sequence number need not be kept.
local SEQUENCE_MEMORY = 30000
local DECLARATION_HOLD = 60000

local members = {}
local edited = {}

local function parse(text)
  local _, last, seen_at, epoch, failing_from, strike = string.find(text, '^(%d+),(%d+),(%d+),(%d+)|')
  if tonumber(epoch) ~= b.epoch then
    return { seen_at = tonumber(seen_at), failing_from = 0, strike = 0, window = '', epoch = b.epoch }
  end
  return { seen_at = tonumber(seen_at), failing_from = tonumber(failing_from), strike = tonumber(strike),
    window = string.sub(text, last + 1), epoch = b.epoch }
end

local function current(m)
  if m.epoch ~= b.epoch then
    m.epoch = b.epoch
    m.failing_from = 0
    m.strike = 0
    m.window = ''
  end
  return m
end

-- Returns a member to change. Past the limit it is one that will not be saved.
function members.edit(instance)
  if edited[instance] then
    return current(edited[instance])
  end
  local text = redis.call('HGET', step.key, 'm:' .. instance)
  local m = parse(text or '0,0,0,0|')
  if text or b.members < step.max_members then
    b.members = b.members + (text and 0 or 1)
    edited[instance] = m
  end
  return m
end

function members.save()
  for instance, m in pairs(edited) do
    record.put('m:' .. instance, string.format('%d,%d,%d,%d|', m.seen_at, m.epoch, m.failing_from, m.strike) .. m.window)
  end
end

-- Returns the members seen within the given time, by instance.
function members.within(time)
  local recent = {}
  local oldest = step.now - time
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', step.key, cursor, 'MATCH', 'm:*', 'COUNT', '100000')
    local hash = page[2]
    for i = 1, #hash, 2 do
      local m = parse(hash[i + 1])
      recent[string.sub(hash[i], 3)] = m.seen_at > oldest and m or nil
    end
    cursor = page[1]
  until cursor == '0'
  for instance, m in pairs(edited) do
    recent[instance] = m.seen_at > oldest and current(m) or nil
  end
  return recent
end

-- How long a silent member is kept.
function members.memory()
  return step.policy.window + (b.state == 'closed' and 0 or 2 * b.cooldown)
end

-- Drops silent members and clients. It must run before any member is edited.
function members.sweep()
  if step.now < b.sweep_at then
    return
  end
  b.sweep_at = step.now + SWEEP_EVERY
  local memory = { ['m:'] = members.memory(), ['c:'] = SEQUENCE_MEMORY }
  local silent = {}
  local hash = redis.call('HGETALL', step.key)
  for i = 1, #hash, 2 do
    local kind = string.sub(hash[i], 1, 2)
    if memory[kind] and tonumber(string.match(hash[i + 1], '^%d+')) <= step.now - memory[kind] then
      silent[#silent + 1] = hash[i]
      b.members = b.members - (kind == 'm:' and 1 or 0)
    end
  end
  record.drop(silent)
end

local function declare(layer)
  if layer ~= b.declared then
    if b.declared ~= '' then
      if step.now - b.declared_at < DECLARATION_HOLD then
        b.conflict = layer
        b.conflict_at = step.now
        return
      end
      circuit.log(b.state, 'policy_declared', {})
      b.conflict = ''
      b.conflict_at = 0
    end
    -- Nobody holds a view of a breaker that is only now being created.
    step.changed = step.changed or b.version > 0
    b.declared = layer
    policy.resolve()
  end
  b.declared_at = step.now
end

-- Renews the caller's membership, and weighs its declaration unless that is "-".
function members.greet(instance, declaration)
  local m = members.edit(instance)
  m.seen_at = step.now
  if declaration ~= '-' then
    declare(declaration)
  end
  return m
end

function members.strike(instance)
  b.strikes = b.strikes + 1
  members.edit(instance).strike = b.strikes
end

return members
