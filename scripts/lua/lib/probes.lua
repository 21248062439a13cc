-- Window mode's probes: who may make one, and what its result leads to.
--
-- A probe is a permit with a lease, which holds one of the policy's slots until it is reported or expires.
-- The field leases has "id,expiry,member,instance;" for each. The id is a REST caller's permit, or else the client.
local request = require('request')
local circuit = require('circuit')
local votes = require('votes')
local members = require('members')
local membership = require('membership')
local b = require('record').breaker

local probes = {}

local function load()
  local leases = {}
  for id, expires, member, instance in string.gmatch(b.leases, '([^,;]+),(%d+),([^,;]*),([^;]*);') do
    leases[#leases + 1] = { id = id, expires = tonumber(expires), member = member, instance = instance }
  end
  return leases
end

local function store(leases)
  local parts = {}
  for i, lease in ipairs(leases) do
    parts[i] = string.format('%s,%d,%s,%s;', lease.id, lease.expires, lease.member, lease.instance)
  end
  b.leases = table.concat(parts)
end

local function note_failed_probe(m)
  b.strikes = b.strikes + 1
  members.set_probe_failure(m, b.strikes)
end

-- Whether a member's failure would say little: it failed the latest probe, or was failing alone before the outage.
local function is_suspect(m)
  return m.probe_failure > 0 and m.probe_failure == b.strikes or m.probe_failure == 0 and members.fails_alone(m)
end

-- Frees the slots of the probes that were never reported, and holds each against its member.
function probes.expire()
  local kept = {}
  for _, lease in ipairs(b.leases ~= '' and load() or kept) do
    if lease.expires > request.now then
      kept[#kept + 1] = lease
    else
      local m = members.find(lease.member)
      if not m or m.counted == 0 then -- it has left, and whoever takes its place answers for it
        m = membership.departed()
        m.seen_at = request.now
      end
      b.probe_at = math.max(b.probe_at, lease.expires)
      note_failed_probe(m)
      members.keep(m)
    end
  end
  store(kept)
end

-- How much longer a suspect asker must leave a free slot to less suspect members. The wait grows with
-- the share of those, so even when all have failed a probe they take turns, and a sick one cannot always be first.
local function head_start(asker)
  local others = b.members - 1
  if others <= 0 or asker.probe_failure == 0 and not members.fails_alone(asker) then
    return 0
  end
  local more_suspect = asker.probe_failure > 0 and math.min(b.suspects - 1, b.strikes - asker.probe_failure) or b.suspects
  local ahead = others - math.max(0, math.min(more_suspect, others))
  local cooldown = math.max(b.cooldown, request.policy.cooldown)
  local wait = math.floor(math.floor(math.min(cooldown, request.policy.window) / 2) * ahead / others)
  -- Its failed probe left the circuit half-open for the others, so it serves the cooldown alone.
  if asker.probe_failure == b.strikes and asker.excused_at > b.since and votes.count('h') > 0 then
    wait = cooldown
  end
  return wait > 0 and math.max(0, math.max(b.since, b.probe_at) + wait - request.now) or 0
end

-- How long a member must wait for a probe; 0 if it may have one now.
function probes.wait(asker)
  local leases = load()
  if #leases < request.policy.probes then
    return head_start(asker)
  end
  return math.max(1, leases[1].expires - request.now)
end

function probes.lease(id, member, instance)
  b.leases = b.leases .. string.format('%s,%d,%s,%s;', id, request.now + request.policy.probe_lease, member, instance)
end

function probes.holds(id)
  return string.find(';' .. b.leases, ';' .. id .. ',', 1, true) ~= nil
end

-- Frees one slot that is held under an id, if there is one.
function probes.release(id)
  local leases = load()
  for i, lease in ipairs(leases) do
    if lease.id == id then
      table.remove(leases, i)
      -- The members that were told to wait may now ask.
      request.changed = true
      return store(leases)
    end
  end
  return nil
end

-- Acts on the outcomes of a member's probes.
function probes.settle(m, c)
  b.probe_at = request.now
  if c.failures > 0 or c.slow > 0 and request.policy.slow_percent > 0 then
    -- A suspect's failure does not shut out the other connected members, unless the dependency asked for a wait.
    local excused = c.retry_after_ms == 0 and is_suspect(m) and votes.count('h') > 0
    note_failed_probe(m)
    if excused then
      m.excused_at = request.now
    else
      circuit.note_retry_after(c.retry_after_ms)
      circuit.open('probe_failed', { labels = c.kinds })
    end
  elseif c.successes > 0 then
    members.set_probe_failure(m, 0)
    m.failing_from = 0
    b.probe_successes = b.probe_successes + c.successes
    if b.probe_successes >= request.policy.probe_successes then
      circuit.recover()
    end
  end
end

return probes
