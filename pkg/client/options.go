package client

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Off turns a rule of a [Policy] off, where zero would inherit it.
const Off = -1

// Policy is a breaker's settings in the application's code. A zero field inherits
// the default given here. The service's config file and operators' live edits take
// precedence. Percentages are whole numbers, and any rule that is on can open the circuit.
//
// A breaker is adaptive, and needs no settings, unless it is given a field that only window
// mode reads: any from Window to Ramp, other than FailurePercent, SlowCall and QuorumPercent.
type Policy struct {
	// Window is how far back the rules look. Default 30s.
	Window time.Duration
	// FailurePercent opens the circuit at this share of failures, once the
	// window holds MinCalls. Defaults 50 and 20.
	FailurePercent int
	MinCalls       int
	// FailureCount opens it at this many failures in the window. Default off.
	FailureCount int
	// ConsecutiveFailures opens it at this many failures in a row, if the run
	// has lasted ConsecutiveFor. Defaults off and 0s.
	ConsecutiveFailures int
	ConsecutiveFor      time.Duration
	// SlowPercent opens it when this share of calls took SlowCall or longer.
	// Defaults off and 50.
	SlowCall    time.Duration
	SlowPercent int
	// QuorumPercent is the share of instances that the failing ones must
	// exceed before the fleet's circuit opens. Default 50.
	QuorumPercent int

	// Cooldown is the time spent open before a probe, give or take
	// JitterPercent. Defaults 30s and 20.
	Cooldown      time.Duration
	JitterPercent int
	// Backoff multiplies the cooldown after a failed probe or a relapse, up to
	// MaxCooldown. Defaults 2 and 1m.
	Backoff     float64
	MaxCooldown time.Duration
	// Probes is how many probes may be in flight across the fleet, and
	// ProbeSuccesses how many must succeed. Both default to 1.
	Probes         int
	ProbeSuccesses int
	// ProbeLease is how long an unreported probe holds its slot. Default 10s.
	ProbeLease time.Duration
	// Ramp is how long the admitted share takes to climb from 10% to 100%
	// after a recovery. Default 20s.
	Ramp time.Duration

	// CallTimeout is the deadline of each call's context; running past it is a
	// failure. It applies to this process only. Default off.
	CallTimeout time.Duration
	// MaxConcurrent limits the calls in flight in this process. Default off.
	MaxConcurrent int
	// Shadow decides, logs and counts, but refuses nothing. It applies to this process only.
	Shadow bool

	// Adaptive keeps the breaker in adaptive mode, where the service steers the
	// fleet's calls a second, even if a field of window mode is set.
	Adaptive bool
	// HangAfter counts a call that is still running after this long as a
	// failure, without cutting it short. A call that its caller ends sooner is
	// ignored. Default off: calls that are stuck are noticed without it.
	HangAfter time.Duration

	// RateLimit is the permits of the whole fleet, such as "20/s", "3000/m" or
	// "100000/h". A call takes one, or its cost; see [ContextWithCost]. Default off.
	RateLimit string
	// MaxWait is how long a call may wait for a permit, within half of its
	// deadline, before it is refused. An open circuit refuses at once. Default off.
	MaxWait time.Duration
}

func (p Policy) layer() (state.Layer, error) {
	var layer state.Layer
	var faults []error
	set := func(field state.Field, given, value int64) {
		if given == Off {
			faults = append(faults, layer.Set(field, 0))
		} else if given != 0 {
			faults = append(faults, layer.Set(field, value))
		}
	}
	for field, n := range map[state.Field]int{
		state.FailurePercent: p.FailurePercent, state.MinCalls: p.MinCalls, state.FailureCount: p.FailureCount,
		state.ConsecutiveFailures: p.ConsecutiveFailures, state.SlowPercent: p.SlowPercent, state.QuorumPercent: p.QuorumPercent,
		state.JitterPercent: p.JitterPercent, state.Probes: p.Probes, state.ProbeSuccesses: p.ProbeSuccesses,
		state.MaxConcurrent: p.MaxConcurrent,
	} {
		set(field, int64(n), int64(n))
	}
	for field, d := range map[state.Field]time.Duration{
		state.WindowLength: p.Window, state.ConsecutiveFor: p.ConsecutiveFor, state.SlowCall: p.SlowCall, state.Cooldown: p.Cooldown,
		state.MaxCooldown: p.MaxCooldown, state.ProbeLease: p.ProbeLease, state.Ramp: p.Ramp, state.CallTimeout: p.CallTimeout,
		state.HangAfter: p.HangAfter, state.MaxWait: p.MaxWait,
	} {
		if d != 0 && d != Off && d.Milliseconds() == 0 {
			faults = append(faults, fmt.Errorf("%s is %s, under 1ms; give a unit, as in 30 * time.Second", field, d))
			continue
		}
		set(field, int64(d), d.Milliseconds())
	}
	if p.Backoff != 0 && p.Backoff != Off && !(p.Backoff >= 1 && p.Backoff <= 100) {
		faults = append(faults, fmt.Errorf("backoff: %v is out of range; give 1 to 100", p.Backoff))
	} else {
		set(state.Backoff, int64(p.Backoff), int64(math.Round(p.Backoff*100)))
	}
	if p.Shadow {
		set(state.Shadow, 1, 1)
	}
	if p.Adaptive {
		set(state.Adaptive, 1, 1)
	}
	if p.RateLimit != "" {
		var limit state.Patch
		faults = append(faults, limit.Add(state.RateLimit.String(), p.RateLimit))
		layer = layer.Under(limit.Set)
	}
	return layer, errors.Join(faults...)
}

// Option configures a [Breaker].
type Option func(*options) error

type options struct {
	code      state.Layer
	hasPolicy bool
	classify  func(error) Outcome
}

// WithPolicy gives the breaker its policy in code.
func WithPolicy(policy Policy) Option {
	code, err := policy.layer()
	return func(o *options) error {
		o.code, o.hasPolicy = code, true
		return err
	}
}

// WithClassifier decides what a call's error means; without it every error is
// a failure. It is not asked about nil, a missed deadline (a failure), or the
// caller's cancellation and another breaker's refusal (both ignored).
//
// A breaker keeps its first classifier. Go cannot compare functions, so a later one
// is an error only if it is written elsewhere: two closures made by the same code
// count as the same, whatever they captured.
func WithClassifier(classify func(err error) Outcome) Option {
	return func(o *options) error {
		if o.classify = classify; classify == nil {
			return errors.New("the classifier is nil")
		}
		return nil
	}
}

func applyOptions(opts []Option) (options, error) {
	var o options
	for _, opt := range opts {
		if opt == nil {
			return o, errors.New("an option is nil")
		}
		if err := opt(&o); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (o *options) conflict(wanted options) error {
	if wanted.hasPolicy && wanted.code != o.code {
		return errors.New("it already exists with another policy")
	}
	if wanted.classify != nil && !sameOrigin(wanted.classify, o.classify) {
		return errors.New("it already exists with another classifier")
	}
	return nil
}

// sameOrigin reports whether two functions were written in one place. Their
// addresses can differ even so, because inlining copies a closure.
func sameOrigin(f, g func(error) Outcome) bool {
	a, b := reflect.ValueOf(f).Pointer(), reflect.ValueOf(g).Pointer()
	if a == b || a == 0 || b == 0 {
		return a == b
	}
	fileA, lineA := runtime.FuncForPC(a).FileLine(a)
	fileB, lineB := runtime.FuncForPC(b).FileLine(b)
	return fileA == fileB && lineA == lineB
}
