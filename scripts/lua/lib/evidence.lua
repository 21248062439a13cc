-- What the controller knows of recent calls. It only counts: lib/controller.lua decides. Its times are seconds.
--
-- These are its fields in the controller's memory:
--   step_at, and those in COUNTS   the present step, which is the time since the controller last looked
--   usual, typical                 the mean and the geometric mean of the latency that load does not cause
--   goodput, goodput_at            the successes a second, smoothed
--   ahead, behind, throttling      running sums, floored at 0: how far failures are ahead of failure_percent,
--                                  how far they are behind it, and how far throttled calls are ahead of their own share
--   run, alarm_good, alarm_bad     the failures in a row; the calls since those sums left 0
--   called_at, woke                the latest call; 1 after a silence, and 2 if the first outcome since is a success
local evidence = {}

local max = math.max

-- "lingering" are failures of calls that were admitted before the last cut took hold, and "excused" those of sick members.
-- "seconds" and "logs" add up the latency of the "timed" successes, and its logarithm.
local COUNTS = { 'started', 'refused', 'denied', 'good', 'bad', 'lingering', 'excused', 'throttled', 'seconds', 'logs', 'timed' }
-- The logarithm of a call's latency is taken to deviate by at least this much.
local LEAST_SPREAD = 0.3
-- A dependency that throttles has said that it is full, so far fewer such calls are enough.
local THROTTLED_SHARE = 0.1
-- The goodput is that of about the last second, or of this many calls if they take longer.
local GOODPUT_CALLS = 10
-- After this long without a call the dependency may have healed unseen.
local SILENCE = 60
local MOST_AHEAD = 20

function evidence.begin_step(c, now)
  c.step_at = now
  for _, name in ipairs(COUNTS) do
    c[name] = 0
  end
end

local function throttled_share(c, percent)
  return math.min(percent / 100, THROTTLED_SHARE + 1.5 * c.noise)
end

-- Adds calls to a running sum of how far the bad ones are ahead of a share. The last "run" of them came after every good one.
local function add_ahead(before, good, bad, run, share)
  local weight = max(0.01, 1 - share)
  return max(0, before + (bad - run) * weight - good * share) + run * weight
end

-- The same sum for one member, by which it votes.
function evidence.member_ahead(c, before, n, percent)
  local share = n.throttled > 0 and throttled_share(c, percent) or percent / 100
  return math.min(MOST_AHEAD * share, add_ahead(before, n.good, n.bad, n.run, share))
end

function evidence.goodput_memory(c)
  return max(1, 2 * c.usual, c.capacity > 0 and math.min(3, GOODPUT_CALLS / c.capacity) or 0)
end

local function follow_silence(c, now, n)
  if n.started + n.refused > 0 then
    c.woke = c.rate > 0 and c.called_at > 0 and now - c.called_at > SILENCE and 1 or c.woke
    c.called_at = now
  end
  if c.woke == 1 and n.good + n.bad > 0 then
    c.woke = n.bad == 0 and 2 or 0
  end
end

-- Adds one report's counts: started, refused, good, bad, run, throttled, late and excused failures, timed, seconds and logs.
function evidence.add(c, now, n, percent)
  c.step_at = c.step_at > 0 and c.step_at or now
  follow_silence(c, now, n)
  local memory = evidence.goodput_memory(c)
  c.goodput = c.goodput * math.exp((c.goodput_at - now) / memory) + n.good / memory
  c.goodput_at = now
  c.started = c.started + n.started
  c.refused = c.refused + n.refused
  c.good = c.good + n.good
  c.lingering = c.lingering + n.late
  c.excused = c.excused + n.excused
  c.timed = c.timed + n.timed
  c.seconds = c.seconds + n.seconds
  c.logs = c.logs + n.logs
  if now < c.settled_at then
    return
  end

  local share = percent / 100
  local calm = c.ahead + c.throttling == 0
  c.bad = c.bad + n.bad
  c.throttled = c.throttled + n.throttled
  c.ahead = add_ahead(c.ahead, n.good, n.bad, n.run, share)
  c.throttling = add_ahead(c.throttling, n.good + n.bad - n.throttled, n.throttled, 0, throttled_share(c, percent))
  c.behind = c.rate > 0 and max(0, c.behind + n.good * share - n.bad * (1 - share)) or 0
  c.run = (n.good > 0 and 0 or c.run) + n.run
  if calm or n.good > 0 and c.ahead <= n.run * (1 - share) and c.throttling == 0 then
    c.alarm_good = 0
    c.alarm_bad = n.run
  else
    c.alarm_good = c.alarm_good + n.good
    c.alarm_bad = c.alarm_bad + n.bad
  end
end

-- What the present step shows. With no success in it, the latency is the one last seen.
-- slowness is the logarithm of how much slower than typical its calls were, and doubt is about how far chance moves that.
-- A geometric mean shows a queue, which delays every call, and is little moved by a few that are long by nature.
function evidence.measure(c, now)
  local span = max(now - c.step_at, 0.01)
  local judged = c.good + c.bad
  local typical = c.timed > 0 and math.exp(c.logs / c.timed) or c.typical
  local spread = c.typical > 0 and math.sqrt(2 * math.log(max(1, c.usual / c.typical))) or 0
  return {
    span = span, judged = judged, sent = c.started / span, served = c.good / span, failed = c.bad / max(1, judged),
    latency = c.timed > 0 and c.seconds / c.timed or c.latency, typical = typical,
    slowness = c.typical > 0 and math.log(typical / c.typical) or 0, doubt = max(LEAST_SPREAD, spread) / math.sqrt(max(1, c.timed)),
  }
end

-- Moves the usual latency a share of the way to a step's, or all the way if none is known.
function evidence.learn_latency(c, step, share)
  if c.timed > 0 then
    share = c.typical > 0 and share or 1
    c.usual = c.usual + (step.latency - c.usual) * share
    c.typical = c.typical + (step.typical - c.typical) * share
  end
end

return evidence
