-- Keeps part of a quota for the calls that most need it: those of a higher priority, and a costly one that is waiting for room.
--
-- Its fields in the bucket's memory:
--   critical_used, normal_used, used_at   the permits that each has taken in about the last period
--   claim, claim_rank, claim_until        the cost and priority of a call that is waiting for room
local request = require('request')
local quota = require('quota')

local RANK = { critical = 3, normal = 2, background = 1 }
-- Room for a call that costs more than this share of the quota seldom comes by itself.
local COSTLY = 0.125

local reserve = {}

-- The room that a priority must leave: what the higher ones will need before more is free. cost is that of a usual call.
function reserve.for_higher(k, priority, cost)
  local fading = math.exp((k.used_at - request.now) / quota.period())
  k.critical_used = k.critical_used * fading
  k.normal_used = k.normal_used * fading
  k.used_at = request.now
  local higher = (RANK[priority] < RANK.critical and k.critical_used or 0) + (RANK[priority] < RANK.normal and k.normal_used or 0)
  local wait = quota.frees_in()
  local needed = wait > request.policy.max_wait and higher * wait / math.max(quota.period() - wait, quota.period() / 4) or 0
  -- A call that cannot wait needs room for its luck too.
  local luck = request.policy.max_wait == 0 and math.sqrt(higher * cost) or 0
  local claimed = request.now < k.claim_until and RANK[priority] < k.claim_rank and k.claim or 0
  return math.min(math.floor(math.max(needed + luck, claimed)), quota.limit() - 1)
end

-- The room that a call must leave for a costly one of its own priority.
function reserve.for_costly(k, priority, cost)
  local overtakes = request.now < k.claim_until and RANK[priority] == k.claim_rank and cost < k.claim
  return overtakes and k.claim > COSTLY * quota.limit() and k.claim or 0
end

-- Notes a call that found no room, and will ask again after a wait.
function reserve.claim(k, priority, cost, wait)
  if request.policy.max_wait > 0 and cost <= quota.limit() and (request.now >= k.claim_until or RANK[priority] > k.claim_rank) then
    k.claim = cost
    k.claim_rank = RANK[priority]
    k.claim_until = request.now + math.min(request.policy.max_wait, 2 * wait + 100)
  end
end

-- Notes permits that were given.
function reserve.note_given(k, priority, count)
  k.critical_used = k.critical_used + (priority == 'critical' and count or 0)
  k.normal_used = k.normal_used + (priority == 'normal' and count or 0)
  k.claim_until = count >= k.claim and RANK[priority] >= k.claim_rank and 0 or k.claim_until
end

return reserve
