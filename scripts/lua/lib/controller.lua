local controller = {}

local max = math.max
local min = math.min
local sqrt = math.sqrt
local P = {}
local function K(n, d) return P[n] or d end

local COUNTS = { 'started', 'refused', 'denied', 'good', 'bad', 'lingering', 'throttled', 'seconds', 'timed', 'slow' }

local function begin_step(c, now)
  c.step_at = now
  for _, name in ipairs(COUNTS) do
    c[name] = 0
  end
end

local function throttled_share(c, percent)
  return min(percent / 100, 0.1 + 1.5 * c.noise)
end

local function excess(before, good, bad, run, share)
  local weight = max(0.01, 1 - share)
  return max(0, before + (bad - run) * weight - good * share) + run * weight
end

function controller.member_ahead(c, before, n, percent)
  local share = n.throttled > 0 and throttled_share(c, percent) or percent / 100
  local scale = 0.5 / share
  return min(20, max(0, before + ((n.bad - n.run) * (1 - share) - n.good * share) * scale) + n.run * max(0.01, 1 - share) * scale)
end

function controller.observe(c, now, n, percent)
  if c.step_at == 0 then c.step_at = now end
  if n.started + n.refused > 0 then
    c.woke = c.rate > 0 and now - c.called_at > 60 and c.called_at > 0 and 1 or c.woke
    c.called_at = now
  end
  c.woke = c.woke == 1 and (n.bad > 0 and 0 or n.good > 0 and 2 or 1) or c.woke
  local lingering = now < c.settled_at
  local memory = max(K('mem', 1), 2 * c.usual)
  c.goodput = c.goodput * math.exp((c.goodput_at - now) / memory) + n.good / memory
  c.goodput_at = now
  c.started = c.started + n.started
  c.refused = c.refused + n.refused
  c.good = c.good + n.good
  c.seconds = c.seconds + n.seconds
  c.timed = c.timed + n.timed
  if n.timed > 0 then
    c.slow = c.slow + (n.seconds > 1.5 * c.usual * n.timed and 1 or -1)
  end
  c.lingering = c.lingering + n.late + (lingering and n.bad or 0)
  if lingering then return end
  c.bad = c.bad + n.bad
  c.throttled = c.throttled + n.throttled
  local before = c.ahead + c.throttling
  c.ahead = excess(c.ahead, n.good, n.bad, n.run, percent / 100)
  c.throttling = excess(c.throttling, n.good + n.bad - n.throttled, n.throttled, 0, throttled_share(c, percent))
  c.behind = max(0, c.behind + n.good * percent / 100 - n.bad * (1 - percent / 100))
  c.run = (n.good > 0 and 0 or c.run) + n.run
  if before == 0 or n.good > 0 and c.ahead <= n.run and c.throttling == 0 then
    c.alarm_good = 0
    c.alarm_bad = n.run
  else
    c.alarm_good = c.alarm_good + n.good
    c.alarm_bad = c.alarm_bad + n.bad
  end
end

local function trickle(c, now)
  local traffic = max(c.traffic, 0.1)
  return min(max(traffic / 3, 0.5), 0.7 * sqrt(traffic / min(max(1, now - c.since), 600)))
end

local function set_rate(c, now, rate)
  c.rate = rate
  c.ahead = 0
  c.throttling = 0
  c.run = 0
  begin_step(c, now)
end

local function begin_trouble(c, now)
  if c.rate == 0 then
    c.since = now
    c.traffic = max(c.traffic, c.started / max(1, now - c.step_at))
    c.capacity = now - c.freed_at < 10 and c.capacity or 0
    c.cuts = 0
    c.peak = 0
  end
end

function controller.stop(c, now, why)
  begin_trouble(c, now)
  c.why = why
  c.trickling = 1
  c.behind = 0
  c.settled_at = 0
  set_rate(c, now, trickle(c, now))
  return 'open'
end

local function cut(c, now, f, why, rate, wait)
  if rate <= trickle(c, now) and why ~= 'backlog' then
    return controller.stop(c, now, why)
  end
  if c.cuts == 0 then c.cut_at = now; c.cut_good = 0 end
  c.why = why
  c.cuts = c.cuts + 1
  c.gain = 0
  c.calm_at = now
  c.settled_at = now + f.lag + (wait or 0)
  set_rate(c, now, max(rate, trickle(c, now)))
  return 'half_open'
end

local function measure(c, now, f)
  local span = max(now - c.step_at, 0.01)
  local s = { span = span, sent = c.started / span, served = c.good / span, done = c.good + c.bad + c.lingering }
  s.latency = c.timed > 0 and c.seconds / c.timed or c.latency
  s.failed = c.bad / max(1, c.good + c.bad)
  return s
end

local function remember(c, s)
  c.demand = s.sent + c.refused / s.span
  c.served_before = c.served
  c.served = s.served
  c.latency = s.latency
end

local function queue_rate(c, s, f, served)
  local expected = served * c.usual
  local backlog = f.running - K('qt', 1.3) * expected - K('qs', 1) * sqrt(expected) - K('q1', 0.5)
  return max(served * K('qfloor', 0.25), served - backlog / max(K('drain', 0.7), K('drainu', 2) * c.usual, 3 * f.lag))
end

local function review_free(c, now, f)
  local s = measure(c, now, f)
  local traffic = max(c.traffic, c.started / max(1, s.span))
  local luck = math.log(max(1, traffic)) / math.log(2)
  local hiccup = traffic / 10
  local heard = c.alarm_bad * 100 >= f.percent * (c.alarm_good + c.alarm_bad + f.overtaken)
  local failing = heard and (2 * c.ahead >= max(10 + 0.8 * luck, hiccup) or c.run >= max((9 + 0.6 * luck) * max(1, f.percent / 50), hiccup))
  local throttled = c.throttling >= max(5 + 0.3 * luck, hiccup / 4)
  if (failing or throttled) and f.agreed() then
    begin_trouble(c, now)
    local share = c.alarm_good / max(1, c.alarm_good + c.alarm_bad)
    return cut(c, now, f, failing and c.throttling < c.ahead and 'failure_percent' or 'throttled', c.traffic * share * 0.9, throttled and 1 or c.usual)
  elseif c.started < 20 and s.span < 10 or s.span < max(0.25, K('su', 1.5) * c.usual, 2 * f.lag) then
    return nil
  end
  if c.usual == 0 and c.timed > 0 then c.usual = s.latency end
  local expected = max(s.sent, c.demand) * c.usual
  if f.running > 1.5 * expected + 3 * sqrt(expected) + 3 and c.usual > 0 then
    local growing = f.running > K('grow', 1.3) * c.backlog + 2 * sqrt(c.backlog)
    local saturated = c.good > 0 and c.served > 0 and s.served < c.served * K('sat', 1.1) + sqrt(c.good) / s.span and c.slow > 0 and s.latency > 1.2 * c.latency
    if growing and saturated and c.backlog > 0 then
      begin_trouble(c, now)
      c.capacity = s.served
      c.backlog = 0
      remember(c, s)
      return cut(c, now, f, 'backlog', queue_rate(c, s, f, c.capacity))
    elseif growing then
      c.backlog_at = c.backlog == 0 and c.step_at or c.backlog_at
      c.backlog = f.running
    elseif s.span > max(5, 2 * (c.step_at - c.backlog_at)) and c.timed > 0 then
      c.usual = max(c.usual, s.latency)
      c.backlog = 0
    else
      return nil
    end
  else
    c.backlog = 0
    if c.timed > 0 then c.usual = c.usual + (min(s.latency, 2 * c.usual) - c.usual) * (s.latency < c.usual and 0.1 or 0.05) end
    if c.ahead < 2 then
      c.noise = c.noise + (s.failed - c.noise) * min(0.1, s.span / 20)
      c.traffic = c.traffic == 0 and s.sent or c.traffic + (s.sent - c.traffic) * min(1, 0.1 + s.span / 10)
    end
  end
  remember(c, s)
  begin_step(c, now)
  return nil
end

local function review_trickle(c, now, f)
  if c.behind * 100 >= K('believe', 3) * f.percent then
    c.trickling = 0
    c.cuts = 0
    c.gain = 0
    c.calm_at = now
    c.latency = c.timed > 0 and c.seconds / c.timed or c.latency
    set_rate(c, now, max(4 * c.rate, min(8, c.traffic), c.capacity > 0 and c.capacity * K('back', 0.5) or c.traffic / K('first', 16)))
    return 'half_open'
  end
  c.rate = c.behind > 0 and max(4 * trickle(c, now), min(8, c.traffic)) or trickle(c, now)
  if now - c.step_at >= 5 then
    remember(c, measure(c, now, f))
    begin_step(c, now)
  end
  return nil
end

local function review_limited(c, now, f)
  local s = measure(c, now, f)
  local judged = c.good + c.bad
  local luck = judged * c.noise
  local failing = c.bad >= 2 and (c.bad > luck + K('fz', 2.5) * sqrt(luck) + K('f1', 1) + judged * K('ftol', 0.02) or s.failed * 100 >= f.percent)
  local near = c.capacity * (K('near0', 0.98) - K('nearf', 0.08) * c.fragile)
  local shortest = max((c.capacity == 0 or c.rate < near / 2) and 0.1 or K('step', 0.4), K('lu', 1) * c.usual, f.lag)
  local enough = judged >= K('n', 6) or s.span > max(1, 2 * c.usual) and c.good >= 2 or s.span > 15 and c.good > 0
  if now < c.settled_at then
    return nil
  elseif c.settled_at > c.step_at then
    begin_step(c, now)
    return nil
  elseif not (failing and s.span > c.usual / 2 or enough and s.span >= shortest) then
    return nil
  end
  local expected = c.goodput * c.usual
  local queued = c.timed > 0 and f.running > K('qh', 1.2) * expected + K('qhs', 1) * sqrt(expected) + K('qh1', 0.5) and s.latency > K('ql', 1.3) * c.usual
  remember(c, s)
  c.peak = max(c.peak, c.goodput)
  if failing or queued then
    local steady = s.done > 0.7 * c.started and c.started > 0.7 * s.done
    if c.cuts >= 2 and c.good >= 4 and c.goodput < c.peak * K('help', 0.45) and steady and s.failed * 100 < f.percent * 0.9 and now - c.cut_at > K('helpt', 3) then
      c.usual = max(c.usual, s.latency)
      c.noise = s.failed
      c.capacity = 0
      c.cuts = 0
      set_rate(c, now, max(c.traffic, 2 * c.rate))
      return nil
    end
  end
  if failing then
    if c.cuts == 0 then
      c.fragile = c.fragile * K('fd', 0.85)
      c.capacity = c.goodput * max(1, 2 * c.usual) >= 3 and max(c.goodput / (1 - c.noise), K('amin', 0.6) * min(c.rate, c.capacity)) or 0
    else
      c.capacity = c.capacity * (c.cuts == 1 and K('again1', 0.95) or K('again', 0.85))
      c.fragile = s.failed > K('ff', 0.3) and 1 or c.fragile
    end
    local rate = c.cuts == 0 and c.capacity > 0 and min(c.rate, c.capacity) * (K('keep0', 0.92) - K('keepf', 0.45) * c.fragile) or c.rate * max(c.capacity > 0 and K('keep2', 0.5) or 0, 0.7 * (1 - s.failed))
    return cut(c, now, f, c.throttled * 2 > c.bad and 'throttled' or 'failure_percent', rate, max(c.usual, K('linger', 0.2)))
  elseif queued then
    c.fragile = K('qfr', 1)
    c.capacity = max(c.goodput, min(s.served, c.goodput * K('up', 1.5)))
    return cut(c, now, f, 'backlog', queue_rate(c, s, f, c.capacity), -f.lag)
  end
  if c.cuts > 0 then
    c.hold_until = now + (c.why == 'throttled' and K('hthr', 0) or c.why == 'backlog' and 0 or K('hfail', 0))
  end
  c.cuts = 0
  c.peak = c.goodput
  if c.timed >= 5 and s.latency < c.usual or c.usual == 0 then
    c.usual = c.usual == 0 and s.latency or c.usual + (s.latency - c.usual) * K('udown', 0.05)
  end
  if c.refused + c.denied == 0 then
    if now - c.calm_at >= max(1, 3 * c.usual) then
      c.freed_at = now
      c.settled_at = 0
      c.demand = c.traffic
      set_rate(c, now, 0)
      return 'closed'
    end
    begin_step(c, now)
    return nil
  end
  c.calm_at = now
  local rate
  if c.capacity == 0 then
    rate = c.rate * (s.failed < 0.1 + c.noise and K('fast', 3) or 1.5)
  elseif c.rate < near * 0.99 or now < c.hold_until then
    rate = max(c.rate, min(4 * c.rate, near))
  else
    c.gain = c.gain == 0 and K('g0', 0.03) or c.gain * K('gg', 1.6)
    rate = c.rate + c.capacity * c.gain
  end
  set_rate(c, now, min(rate, max(c.rate * 1.2, 4 * s.sent)))
  return nil
end

function controller.resume(c, now, open)
  controller.stop(c, now, c.why ~= 0 and c.why or 'failure_percent')
  if not open then
    c.trickling = 0
    c.calm_at = now
    c.rate = max(1, min(8, c.traffic), c.traffic / 16)
  end
end

function controller.forget(c, now)
  c.capacity = 0
  c.settled_at = 0
  c.fragile = 0
  set_rate(c, now, 0)
end

function controller.pause(c, ends)
  c.settled_at = max(c.settled_at, ends)
end

function controller.review(c, now, f)
  if c.rate == 0 then return review_free(c, now, f) end
  if c.woke == 2 then c.woke = 0; controller.forget(c, now); return 'closed' end
  if c.trickling == 1 then return review_trickle(c, now, f) end
  return review_limited(c, now, f)
end

return controller
