package state

var rules = [...]Cause{ByFailurePercent, BySlowCalls, ByFailureCount, ByConsecutive}

// meets reports whether the pooled calls meet a rule.
func (c *Circuit) meets(s *Step, rule Cause, sum Counts) bool {
	p := &s.Policy
	switch rule {
	case ByFailureCount:
		return p[FailureCount] > 0 && sum.Failures >= p[FailureCount]
	case ByConsecutive:
		return p[ConsecutiveFailures] > 0 && c.Run >= p[ConsecutiveFailures] && s.Now-c.RunSince >= p[ConsecutiveFor]
	default:
		return sum.Finished() >= p[MinCalls] && reachesPercent(p, rule, sum)
	}
}

func reachesPercent(p *Policy, rule Cause, sum Counts) bool {
	if rule == BySlowCalls {
		return p[SlowCall] > 0 && sum.reaches(sum.Slow, p[SlowPercent])
	}
	return sum.reaches(sum.Failures, p[FailurePercent])
}

// Check opens a closed circuit that meets a rule. It suits a circuit with one caller.
func (c *Circuit) Check(s *Step) {
	c.check(s, func(Cause, *Evidence) bool { return true })
}

func (c *Circuit) check(s *Step, agreed func(Cause, *Evidence) bool) {
	if c.State != Closed {
		return
	}
	sum := c.Window.Sum(s.Now, s.Policy[WindowLength])
	for _, rule := range rules {
		if !c.meets(s, rule, sum) {
			continue
		}
		evidence := Evidence{Calls: sum.Volume(), Failures: sum.Failures, Slow: sum.Slow}
		if rule == ByConsecutive {
			evidence.Failures = c.Run
		}
		if agreed(rule, &evidence) {
			c.open(s, rule, evidence)
			return
		}
	}
}
