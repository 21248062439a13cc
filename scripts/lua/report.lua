-- Counts reports for one breaker in order, acts on them, and then gives out permits.
--
-- Arguments after the header (lib/request.lua): the time between a client's reports, and a JSON list of the
-- reports. Each has the fields of an Entry in api/openapi.yaml, and those of scriptReport in internal/store.
-- Result: the counts taken; "|" and a letter for each report: c counted, p counted and now in a pool, r repeated,
-- or s, f, i for a probe that succeeded, failed or was ignored; and, while the breaker is limited, "|" and a grant
-- for each report, with ";" between.
-- A grant is "prompt,own rate,most", and then " priority,count,valid,ask after,reason" for each want.
local request = require('request')
local object = require('object')
local operation = require('operation')
local circuit = require('circuit')
local members = require('members')
local membership = require('membership')
local code_policy = require('code_policy')
local probes = require('probes')
local permits = require('permits')
local verdict = require('verdict')
local adaptive = require('adaptive')
local latency = require('latency')
local tally = require('tally')
local labels = require('labels')
local seen = require('seen')
local b = require('record').breaker

local NONE = object.wrap()
-- How long the rest of a fleet may take to follow a process that has returned.
local RETURN_TIME = 3000
local DEMAND_MEMORY = 2000
-- The highest rate_limit. More would not be stored exactly.
local MOST_DEMAND = 1e12

request.pace = tonumber(request.arg(1))
local reports = cjson.decode(request.arg(2))
for _, r in ipairs(reports) do
  r.late = r.late and object.wrap(r.late) or NONE
  r.shadowed = r.shadowed and object.wrap(r.shadowed) or NONE
  r.pool = r.pool and object.wrap(r.pool) or NONE
  r.wants = r.wants or NONE
  r.latency = r.latency or NONE
  r.refusals = r.refusals and object.wrap(r.refusals) or NONE
  r.held_back = r.refusals.open + r.refusals.half_open
  r.generation = r.generation or ''
  r.lease = r.lease or ''
  r.client = r.client or ''
  r.kinds = r.kinds or ''
  r.labels = r.labels or ''
  r.member = members.id(r.client, r.instance)
  object.wrap(r)
end

-- Whether a report has not been counted before. One with no permit or sequence is known by its place in this script.
local function is_new(m, r, place)
  if r.lease ~= '' or r.sequence == 0 then
    return seen.first(r.lease ~= '' and r.lease or string.format('%d', place) .. request.token)
  end
  local new = r.sequence > m.sequence
  m.sequence = math.max(m.sequence, r.sequence)
  return new
end

-- Judges a single outcome's duration.
local function judge_time(r)
  local p = request.policy
  if p.hang_after > 0 and r.took >= p.hang_after then
    r.failures = r.successes + r.failures + r.ignored
    r.failure_run = r.failures
    r.successes = 0
    r.ignored = 0
  end
  if p.slow_call > 0 and r.took >= p.slow_call then
    r.slow = r.successes + r.failures
  end
end

-- Makes late the outcomes of calls that were admitted in another generation, or that no half-open circuit admitted.
local function sort_out_late(r)
  local probing = b.state ~= 'closed' and not request.adaptive
  -- A client resets its local circuit when it hears of the new generation.
  r.locally_open = r.locally_open == true and (r.generation == b.generation or r.generation == '')
  local current = r.generation == b.generation or r.generation == '' and not probing
  if current and not (b.state == 'open' and (probing or b.forced == 1)) then
    return
  end
  if r.generation == b.generation and r.client == '' and r.lease ~= '' then
    -- Only shadow mode gives a REST caller a permit while the circuit admits nothing.
    r.labels = r.labels .. string.format('+successes=%d,+failures=%d,', r.successes, r.failures)
    r.shadowed = { successes = r.successes, failures = r.failures }
  else
    r.late = { successes = r.late.successes + r.successes, failures = r.late.failures + r.failures }
  end
  r.started = 0
  r.successes = 0
  r.failures = 0
  r.slow = 0
  r.ignored = 0
  r.failure_run = 0
end

-- Takes a member's word for how things stand now.
local function note_gauges(m, r)
  if r.client == '' then
    -- The permits given out after this one have just started. Without a permit there is no telling.
    m.J = r.serial > 0 and math.max(0, math.min(m.J, m.permits - r.serial)) or 0
    m.R = math.max(0, m.R - 1)
    return
  end
  if r.stuck > m.U then
    b.stuck_at = b.newly_stuck == 0 and request.now or b.stuck_at
    b.newly_stuck = b.newly_stuck + r.stuck - m.U
  end
  m.R = r.running
  m.U = r.stuck
  m.J = r.just_started
  if r.locally_open == true and b.locally_open_at == 0 then
    b.locally_open_at = request.now
  end
  -- Demand is in thousandths of a permit a second.
  local demand = 0
  local over = 0
  for _, want in ipairs(r.wants) do
    object.wrap(want)
    demand = demand + want.offered * 1000000 / math.max(want.over_ms, 100)
    over = math.max(over, want.over_ms, 100)
  end
  m.D = math.ceil(m.D + (math.min(demand, MOST_DEMAND) - m.D) * math.min(1, m.D == 0 and over or over / DEMAND_MEMORY))
end

-- A late outcome is no evidence for window mode's rules, but it can still end the cooldown sooner or later.
local function count_late(r)
  tally.late(r.late.successes, r.late.failures)
  if b.forced == 1 or b.state == 'closed' or request.adaptive then
    return
  elseif r.late.failures > 0 and r.retry_after_ms > 0 then
    circuit.prolong(r.retry_after_ms)
  elseif r.late.successes > 0 and b.state == 'open' and b.cooldown_cause == 'stuck_calls' then
    circuit.move('half_open', 'probe_succeeded', {})
  end
end

-- Counts the outcomes of probes, and returns the report's letter.
local function count_probes(m, r)
  local lease = r.lease ~= '' and r.lease or r.client
  for _ = 1, math.min(r.successes + r.failures + r.ignored + r.unused, request.policy.probes) do
    probes.release(lease)
  end
  tally.probe(r)
  if r.successes + r.failures + r.ignored == 0 then
    return 'c'
  end
  probes.settle(m, r)
  return (r.failures > 0 or r.slow > 0 and request.policy.slow_percent > 0) and 'f' or r.successes > 0 and 's' or 'i'
end

-- A process's reports can get through before its stream does, or their receipts can be lost. It then goes on giving
-- itself permits, so it has rejoined only once a report no longer says so.
local function note_own_rate(m, r)
  if r.own_per_second > 0 then
    m.own_rate = r.own_per_second
    m.own_until = request.now + RETURN_TIME
  elseif m.own_until > 0 and request.now >= m.own_until then
    m.own_rate = 0
    m.own_until = 0
  end
  if m.own_rate > 0 and (r.stream > 0 or #r.wants > 0) then
    permits.note_own_rate(m, m.own_rate, r.own_per_second == 0)
  end
end

local function take(m, r)
  members.note_pool(m, r.pool)
  membership.arrive(m, r.stream, r.idle == true)
  local called = r.started + r.successes + r.failures + r.ignored + r.refused + r.late.successes + r.late.failures > 0
  if called then
    members.note_call(m)
  end
  if r.policy ~= 0 then
    code_policy.weigh({
      instance = r.instance, member = r.stream > 0 and m or nil, layer = r.policy, idle = r.idle == true,
      called = m.called_at > request.now - request.policy.window,
    })
  end
  judge_time(r)
  sort_out_late(r)
  note_gauges(m, r)
  local timed, seconds, logs = latency.add(r.latency)
  if r.successes + r.late.successes > 0 then
    b.success_at = request.now
    b.newly_stuck = 0
  end
  note_own_rate(m, r)
  tally.refusals(r)
  labels.add(r.labels)
  labels.add_refusals(r.refusals)
  count_late(r)
  if b.state == 'half_open' and not request.adaptive then
    labels.add_to_chart(r.kinds)
    return count_probes(m, r)
  end
  if r.failures + r.shadowed.failures > 0 then
    labels.add(r.kinds)
  else
    labels.add_to_chart(r.kinds)
  end
  if request.adaptive and b.forced == 0 then
    adaptive.weigh(m, r, timed, seconds, logs)
  end
  if r.unused > 0 then
    permits.take_back(r.unused)
  end
  tally.count(m, r)
  return 'c'
end

local function handle(r, place)
  if r.left == true then
    local m = membership.leave(r.member, r.stream, r.exited == true)
    if m then
      code_policy.release(m)
    end
    return 'c'
  end
  local m = members.edit(r.member, r.instance)
  if not is_new(m, r, place) then
    members.keep(m)
    return 'r'
  end
  local letter = take(m, r)
  if r.pool.joins == true and b.state == 'closed' and not members.has_trouble(m) then
    members.retire(r.member, m)
    return 'p'
  end
  members.cast(m, r.locally_open == true)
  return letter
end

local function grant(r, repeated)
  -- In an outage most reports want nothing, and there is no rate of their own to tell them.
  local has_news = r.wants ~= NONE or b.state ~= 'open' or request.policy.rate_limit > 0
  local m = has_news and r.client ~= '' and r.pool.is ~= true and r.left ~= true and members.peek(r.member)
  if not m then
    return ''
  end
  local text = ''
  local given = 0
  for _, want in ipairs(r.wants) do
    -- A resend's first receipt was lost. Its permits are gone, but a probe is too rare to wait for.
    if repeated and probes.holds(r.client) and want.costs and want.costs ~= 0 then
      text = text .. string.format(' %s,%d,0,0,%s', want.priority, want.costs[1], b.state)
    elseif not repeated then
      local count, valid, wait, reason = permits.ask(m, r.member, want, r.client)
      text = text .. string.format(' %s,%d,%d,%d,%s', want.priority, count, valid, wait, reason)
      given = given + count
    end
  end
  local prompt, rate, most = permits.advice(m, given)
  -- The first to return would seem to be the whole fleet, and be given the parts that the others are still using.
  local cap = m.own_rate > 0 and m.own_rate or math.huge
  return string.format('%d,%.6f,%.6f', prompt, math.min(rate, cap), math.min(most, cap)) .. text
end

-- After a wipe every client still reports the generation it last saw.
-- A breaker that a batch creates adopts it, so those reports are not late.
local adopted = reports[1].generation ~= '' and reports[1].lease == '' and reports[1].generation or nil

return operation.run(function()
  probes.expire()
  local letters = {}
  for place, r in ipairs(reports) do
    letters[place] = handle(r, place)
  end
  if string.find(table.concat(letters), '[^r]') then
    tally.flush()
    latency.save()
    verdict.reach()
  end
  adaptive.follow_circuit()
  local grants = {}
  for place, r in ipairs(permits.are_needed() and reports or grants) do
    grants[place] = grant(r, letters[place] == 'r')
  end
  permits.save()
  membership.save()
  return tally.close() .. '|' .. table.concat(letters) .. '|' .. table.concat(grants, ';')
end, { generation = adopted })
