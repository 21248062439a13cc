-- Answers a member's want for permits, from whatever limits the breaker: its cooldown, window mode's probes,
-- the controller's rate and the rate_limit. All of them but the cooldown draw on one bucket (lib/bucket.lua).
--
-- This adds to the bucket's memory:
--   generation, rate   those for which it was last filled
--   called_at          when a view last called the members to ask
--   cost               the permits that a call has lately cost
--   rejoined, rejoin_until   the permits a second that members who are returning together gave themselves
--   first_part         that of the first of them, which serves until some have rejoined
--   sampled_until      until when the sample of a return is full
local request = require('request')
local object = require('object')
local bucket = require('bucket')
local quota = require('quota')
local reserve = require('reserve')
local probes = require('probes')
local adaptive = require('adaptive')
local votes = require('votes')
local b = require('record').breaker

local max = math.max
local min = math.min

-- The usual cost is that of about so many calls.
local COST_MEMORY = 50
-- How long a permit for a waiting call is good for, should that call have gone. Under a quota that time is lost.
local SPARE_LIFE = 500
local SPARE_LIFE_IN_QUOTA = 10
-- While the quota has plenty, the members together hold at most one part in this many of it.
local PLENTY_SHARES = 5
-- A batch for longer would lie unspent while other members go without, and hide from the controller what it has allowed.
local LONGEST_HORIZON = 1000
local LONGEST_PROBE_WAIT = 1000
local REJOIN_TIME = 3
-- A trickle of so many calls a second has askers enough for any rise.
local BUSY_TRICKLE = 20
-- From this pace on, so many members a second report the first outcomes of a return at once.
local SAMPLED_PACE = 500
local SAMPLES = 400
-- A disconnected member may keep to this much of an equal part, and the rest goes by demand.
local EQUAL_PART = 0.25
local SLOWEST_OWN_RATE = 0.5

local permits = {}
local memory
local supply

local function now()
  return request.now / 1000
end

function permits.are_needed()
  return b.state ~= 'closed' or request.policy.rate_limit > 0
end

local function load()
  memory = memory or object.decode(b.bucket)
  return memory
end

local function is_scarce()
  return now() - memory.short_at < max(1, quota.period() / 10000)
end

-- Notes that a member has been giving itself permits. If the service has been away, the others still are.
function permits.note_own_rate(m, per_second, has_stopped)
  local k = load()
  if now() - k.at > 1 and now() >= k.rejoin_until then
    k.rejoin_until = now() + REJOIN_TIME
    k.rejoined = 0
    k.first_part = per_second
    k.short_at = k.rejoin_until
    k.generation = 0
  end
  if has_stopped and now() < k.rejoin_until and m.rejoin_until ~= k.rejoin_until then
    m.rejoin_until = k.rejoin_until
    k.rejoined = k.rejoined + per_second
  end
end

-- Members that wait in a long line, made for a lower rate, are called back by a new view. That costs a large fleet much,
-- so it is not done while they are still answering the last, nor for a trickle that has askers enough.
local function must_call_back(k)
  local outgrown = supply.rate > 1.5 * k.rate and max(k.normal, k.background, k.critical) > now() + 0.5
  return outgrown and now() > k.called_at + request.pace / 1000 and (b.state ~= 'open' or k.rate < BUSY_TRICKLE * supply.cost)
end

-- Works out the supply, and fills the bucket. It has no rate if only window mode's probes limit the breaker.
local function open_bucket()
  local k = load()
  local cost = quota.limit() > 0 and max(1, k.cost) or 1
  local steered = adaptive.rate() * cost
  local limit = quota.limit() == 0 and 0 or now() < k.rejoin_until and min(quota.rate(), max(k.rejoined, k.first_part)) or quota.rate()
  supply = { cost = cost, rate = steered, burst = 0, reason = b.state }
  if limit > 0 and (steered == 0 or limit < steered) then
    -- Until the quota runs short, a burst may have all of it.
    supply = { cost = cost, rate = limit, burst = steered == 0 and not is_scarce() and quota.limit() or 0, reason = 'rate_limit' }
  elseif steered == 0 then
    return
  end
  if k.generation ~= b.generation or b.state == 'half_open' and supply.rate < 0.7 * k.rate and now() - k.at < 1 then
    -- Nothing was saved up while the members gave themselves permits.
    local since = now() < k.rejoin_until and now() or max(b.since / 1000, k.at)
    bucket.set(k, since, supply, b.state == 'open' and 0 or 1)
  end
  if k.generation ~= b.generation or must_call_back(k) then
    request.changed = request.changed or k.generation == b.generation
    k.called_at = now()
    bucket.reset_lines(k)
  end
  k.generation = b.generation
  k.rate = supply.rate
  bucket.fill(k, now(), supply)
end

-- How many permits a busy member should have in hand, for the calls that will come before it next asks, and for how long.
local function in_advance(k, m, want, plenty)
  if b.state == 'open' or not plenty and quota.limit() > 0 and request.policy.max_wait > 0 then
    return 0, 0
  end
  local horizon = max(request.pace, min(1000 * (k[want.priority] - now()), LONGEST_HORIZON))
  if plenty then
    -- A caller that waits for each permit cannot show its demand, so its batches start small and grow.
    local expected = horizon * want.offered / max(want.over_ms, 1)
    local part = quota.limit() / (PLENTY_SHARES * max(1, votes.count('c')))
    local wanted = min(2 * expected + 3 * math.sqrt(expected * supply.cost), 4 * want.offered, part)
    return expected >= supply.cost and wanted - want.held or 0, 4 * horizon
  end
  -- Two calls that happen to come together are no reason to hoard.
  local expected = horizon * min(want.offered / max(want.over_ms, 100), 1.5 * m.D / 1000000)
  if want.offered < 2 * supply.cost or expected < supply.cost then
    return 0, 0
  elseif quota.limit() > 0 then -- a permit holds its place in the quota for as long as it may be spent
    return expected - want.held, 1.2 * horizon
  elseif want.priority == 'critical' then
    return 2 * expected - want.held, 2 * horizon
  end
  return 1.5 * expected - want.held, 3 * horizon
end

-- Serves the calls that wait, in order. Returns their permits, and the cost of the first that must go without.
-- A call that costs more than the bucket holds puts it in debt.
local function serve_waiting(k, priority, costs, tokens, room)
  local count = 0
  for _, cost in ipairs(costs) do
    if tokens - count < min(cost, supply.cost) or count + cost + reserve.for_costly(k, priority, cost) > room then
      return count, cost
    end
    count = count + cost
    k.cost = quota.limit() > 0 and k.cost + (cost - k.cost) / (k.cost == 0 and 1 or COST_MEMORY) or 0
  end
  return count, nil
end

local function line_up(k, priority)
  return 1000 * bucket.line_up(k, now(), supply, priority, request.policy.max_wait > 0)
end

-- Notes a call that went without. Returns how long its member should wait, and the reason for refusing meanwhile.
local function deny(k, priority, cost, lacks_room)
  local wait = line_up(k, priority)
  k.short_at = max(k.short_at, now())
  if lacks_room then
    reserve.claim(k, priority, cost, wait)
  elseif supply.reason ~= 'rate_limit' then
    adaptive.note_denial()
  end
  return math.ceil(wait), lacks_room and 'rate_limit' or supply.reason
end

local function draw(m, want, costs)
  local k = memory
  local priority = want.priority
  local in_quota = quota.limit() > 0
  local tokens = bucket.available(k, now(), supply, m, priority)
  -- In an outage a success earns its member one more call, so the healthy ones among sick members keep working and show it.
  if b.state == 'open' and m.earned == 1 and #costs > 0 then
    m.earned = 0
    k.tokens = k.tokens + supply.cost
    tokens = max(tokens + supply.cost, supply.cost)
  end
  local room = in_quota and quota.room() - reserve.for_higher(k, priority, supply.cost) or math.huge
  local waiting, denied = serve_waiting(k, priority, costs, tokens, room)

  local plenty = supply.burst > 0 and not denied and 2 * (quota.room() - waiting) > quota.limit()
  local wanted, life = in_advance(k, m, want, plenty)
  local extra = math.floor(max(0, min(wanted + 0.5, tokens - waiting, room - waiting)))
  local valid = extra > 0 and math.floor(life) or in_quota and SPARE_LIFE_IN_QUOTA or SPARE_LIFE
  local count = waiting + extra
  if count > 0 then
    -- If the quota ran out before the bucket, permits would come in waves, and not by priority.
    local weight = supply.reason == 'rate_limit' and quota.weight(valid) or 1
    bucket.take(k, now(), supply, m, max(1, votes.count('c')), count * weight)
  end
  if count > 0 and in_quota then
    quota.spend(count, valid)
    reserve.note_given(k, priority, count)
  end

  if denied then
    return count, valid, deny(k, priority, denied, tokens - waiting >= min(denied, supply.cost))
  end
  -- A member also gets in line if its batch was short, or if its calls can wait. Otherwise each of them would ask.
  local short = extra + 1 <= wanted and not plenty and priority ~= 'critical'
  local can_wait = waiting > 0 and is_scarce() and in_quota and request.policy.max_wait > 0
  return count, valid, (short or can_wait) and math.ceil(line_up(k, priority)) or 0, supply.reason
end

-- Returns the permits given, how long they are good for, the wait before the next ask, and the reason for refusing meanwhile.
-- want is as in internal/state. A probe is leased under the id lease.
function permits.ask(m, member, want, lease)
  local costs = want.costs ~= 0 and want.costs or {}
  if b.state ~= 'closed' and (b.forced == 1 or request.now < b.ends_at) then
    return 0, 0, b.ends_at > 0 and b.ends_at - request.now or request.policy.cooldown, b.forced == 1 and 'forced_open' or b.state
  end
  open_bucket()
  if quota.limit() == 0 then
    for i = 1, #costs do
      costs[i] = 1
    end
  end
  if request.adaptive or b.state == 'closed' then
    return draw(m, want, costs)
  end
  local wait = probes.wait(m)
  if wait > 0 or #costs == 0 then
    return 0, 0, min(wait, LONGEST_PROBE_WAIT), b.state
  end
  local count = costs[1]
  local reason = b.state
  if quota.limit() > 0 then
    local drawn, _, next_ask, why = draw(m, object.wrap({ priority = want.priority }), { count })
    count = drawn
    wait = next_ask
    reason = why
  end
  if count > 0 then
    probes.lease(lease, member, m.instance)
  end
  return count, quota.limit() > 0 and SPARE_LIFE_IN_QUOTA or SPARE_LIFE, wait, reason
end

-- Takes back permits that expired unspent.
function permits.take_back(count)
  load().tokens = memory.tokens + count
  quota.refund(count)
end

-- At a slow pace, a return would wait that long for its first outcomes. So some who have just got permits report theirs at once.
local function joins_sample()
  if request.pace < SAMPLED_PACE or not adaptive.is_returning() or memory.sampled_until > now() + 0.1 then
    return false
  end
  memory.sampled_until = max(memory.sampled_until, now()) + 1 / SAMPLES
  return true
end

-- What a member that was given so many permits should do for itself: 1 to report each outcome at once;
-- and its own rate and the most that it may reach.
function permits.advice(m, given)
  if b.state == 'open' and quota.limit() == 0 then
    return 1, 0, 0
  end
  local equal = 1 / max(1, votes.count('c'))
  local demand = votes.count('D')
  local part = demand > 0 and EQUAL_PART * equal + (1 - EQUAL_PART) * m.D / demand or equal
  local most = quota.limit() > 0 and part * quota.rate() or 0
  local rate = most
  if b.state == 'half_open' and adaptive.rate() > 0 then
    rate = max(SLOWEST_OWN_RATE, part * adaptive.rate()) * (quota.limit() > 0 and max(1, load().cost) or 1)
    rate = most > 0 and min(rate, most) or rate
  end
  return (adaptive.wants_each_outcome() or given > 0 and joins_sample()) and 1 or 0, rate, most
end

function permits.save()
  if memory then
    b.bucket = object.encode(memory)
    quota.save()
  end
end

return permits
