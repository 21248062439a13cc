-- The bucket from which a limited fleet's permits come. It fills at a steady rate, and decides who is served when it runs low.
-- Like the controller it knows nothing of Redis, and its times are seconds.
--
-- Each asker may draw it down only to a floor. A higher priority has a lower floor, so it is served first, and what it
-- leaves goes to the rest. Within a priority, a member that has had more than its share stops one tier sooner.
-- Askers that go without join a line, which spaces their next asks.
--
-- Its memory is an object (lib/object.lua):
--   tokens, at         what it holds, which may be a debt, and when it was last filled
--   short_at           when an asker last went without
--   background_at      when background calls last asked
--   critical, normal, background   when each priority's line ends
local bucket = {}

local max = math.max
local min = math.min

-- Each of these is a time's worth of permits, and at least one call's.
local TIER = 0.05
local DEPTH = 0.15
local CRITICAL_DEBT = 1
-- How far a member may run ahead of its share, for good and in seconds.
local SHARE_MARGIN = 1.1
local SHARE_SLACK = 0.3
local BACKGROUND_MEMORY = 10

-- A line lets about so many askers come for each permit. The ratio is not whole, or the permits would
-- always fall to the same members. Past so many asks a second, it lets more come only for whole batches,
-- and only if calls cannot wait for their turn.
local ASKS_PER_PERMIT = 2.7
local MANY_ASKS = 200
local BATCH = 10
local MOST_ASKS = 1000
local SHORTEST_WAIT = 0.05
local LONGEST_WAIT = 10

-- supply has: rate, in permits a second; cost, the permits that a call usually takes; burst, to keep it full with so many.
local function worth(supply, seconds)
  return max(supply.cost, supply.rate * seconds)
end

local function floor_of(supply, priority, over_share)
  local tier = worth(supply, TIER)
  local floor = priority == 'background' and 2 * tier or priority == 'critical' and -tier - worth(supply, CRITICAL_DEBT) or 0
  return over_share and floor or floor - tier
end

function bucket.reset_lines(k)
  k.critical = 0
  k.normal = 0
  k.background = 0
end

function bucket.fill(k, now, supply)
  local lowest = now - k.background_at < BACKGROUND_MEMORY and 'background' or 'normal'
  local top = floor_of(supply, lowest, true) + max(supply.burst, worth(supply, DEPTH))
  local tokens = supply.burst > 0 and top or k.tokens + max(0, now - k.at) * supply.rate
  if tokens > top + worth(supply, 1) then -- whoever is in line is not coming
    bucket.reset_lines(k)
  end
  k.tokens = min(top, tokens)
  k.at = now
end

-- Leaves the bucket with so many calls' permits for a member that is within its share.
function bucket.set(k, now, supply, calls)
  k.tokens = floor_of(supply, 'normal', false) + calls * supply.cost
  k.at = now
end

-- How many permits a member may take now.
function bucket.available(k, now, supply, member, priority)
  if priority == 'background' then
    if now - k.background_at >= BACKGROUND_MEMORY then -- the tiers that only it uses start as full as the rest
      k.tokens = k.tokens + (k.tokens >= 0 and 2 * worth(supply, TIER) or 0)
    end
    k.background_at = now
  end
  return k.tokens - floor_of(supply, priority, member.turn_at > now + SHARE_SLACK)
end

-- Takes permits for one of so many members.
function bucket.take(k, now, supply, member, members, count)
  k.tokens = k.tokens - count
  local share = count * members / supply.rate / SHARE_MARGIN
  member.turn_at = min(max(now, member.turn_at) + share, now + 2 * SHARE_SLACK + members * supply.cost / supply.rate)
end

-- Puts an asker in line, and returns how long it should wait before it asks again.
function bucket.line_up(k, now, supply, priority, calls_wait)
  local calls = supply.rate / supply.cost
  local asks = min(ASKS_PER_PERMIT * calls, max(MANY_ASKS, calls_wait and 0 or calls / BATCH), MOST_ASKS)
  k[priority] = min(max(now, k[priority]) + 1 / asks, now + LONGEST_WAIT)
  return max(SHORTEST_WAIT, k[priority] - now)
end

return bucket
