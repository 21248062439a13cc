package state

// Rule is one reason for a closed circuit to open. scripts/lua/lib/rules.lua has the same table.
type Rule struct {
	Cause Cause
	// Mark is on the ballot of a member that is failing by this rule.
	Mark Mark
	// Met reports whether a circuit's calls, which total sum, meet the rule.
	Met func(c *Circuit, s *Step, sum Counts) bool
	// Fails reports whether one member's calls are failing, however few they are.
	Fails func(p *Policy, sum Counts, lastFailed bool) bool
}

// Rules are tried in order.
var Rules = []Rule{
	rateRule(ByFailurePercent, MarkFailureRate, func(p *Policy, sum Counts) bool {
		return sum.reaches(sum.Failures, p[FailurePercent])
	}),
	rateRule(BySlowCalls, MarkSlowRate, func(p *Policy, sum Counts) bool {
		return p[SlowCall] > 0 && sum.reaches(sum.Slow, p[SlowPercent])
	}),
	{
		Cause: ByFailureCount, Mark: MarkLastFailed,
		Met: func(_ *Circuit, s *Step, sum Counts) bool {
			return s.Policy[FailureCount] > 0 && sum.Failures >= s.Policy[FailureCount]
		},
		Fails: func(_ *Policy, _ Counts, lastFailed bool) bool { return lastFailed },
	},
	{
		Cause: ByConsecutive, Mark: MarkLastFailed,
		Met: func(c *Circuit, s *Step, _ Counts) bool {
			p := &s.Policy
			return p[ConsecutiveFailures] > 0 && c.Run >= p[ConsecutiveFailures] && s.Now-c.RunSince >= p[ConsecutiveFor]
		},
		Fails: func(_ *Policy, _ Counts, lastFailed bool) bool { return lastFailed },
	},
}

func rateRule(cause Cause, mark Mark, reaches func(*Policy, Counts) bool) Rule {
	return Rule{
		Cause: cause, Mark: mark,
		Met: func(_ *Circuit, s *Step, sum Counts) bool {
			return sum.Finished() >= s.Policy[MinCalls] && reaches(&s.Policy, sum)
		},
		Fails: func(p *Policy, sum Counts, _ bool) bool { return reaches(p, sum) },
	}
}

// Evidence returns what the rule saw in a circuit's calls.
func (r *Rule) Evidence(c *Circuit, sum Counts) Evidence {
	evidence := Evidence{Calls: sum.Volume(), Failures: sum.Failures, Slow: sum.Slow}
	if r.Cause == ByConsecutive {
		evidence.Failures = c.Run
	}
	return evidence
}

// Check opens a closed circuit that has one caller, if it meets a rule. young is as for [Counts.WithoutYoung].
func (c *Circuit) Check(s *Step, young int64) {
	if c.State != Closed {
		return
	}
	sum := c.Window.Sum(s.Now, s.Policy[WindowLength]).WithoutYoung(young)
	for _, rule := range Rules {
		if rule.Met(c, s, sum) {
			c.Trip(s, rule.Cause, rule.Evidence(c, sum))
			return
		}
	}
}
