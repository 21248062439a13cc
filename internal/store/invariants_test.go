package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// expectConsistent adds up a hash's members, and compares the sums with the totals that the scripts keep.
func expectConsistent(t *testing.T, hash map[string]string, now int64) {
	t.Helper()
	summed, kept := map[string]int64{}, map[string]int64{}
	add := func(until, stamp float64, marks string, count float64) {
		if int64(until) > now && count != 0 {
			summed[fmt.Sprintf("%.0f:%.0f:%s", until, stamp, marks)] += int64(count)
		}
	}
	var counted, suspects int64
	for field, text := range hash {
		if !strings.HasPrefix(field, "p:") {
			continue
		}
		var m struct {
			Marks                             string
			Counted, Epoch, Holds, R, U, J, D float64
			VoteUntil                         float64 `json:"vote_until"`
			HeldUntil                         float64 `json:"held_until"`
			ProbeFailure                      float64 `json:"probe_failure"`
		}
		Must(t, json.Unmarshal([]byte(text), &m))
		if counted += int64(m.Counted); m.ProbeFailure > 0 && int64(m.Epoch) == atoi(hash["epoch"]) {
			suspects++
		}
		if m.Marks != "" {
			add(m.VoteUntil, m.Epoch, m.Marks, 1)
			for gauge, value := range map[string]float64{"R": m.R, "U": m.U, "J": m.J, "D": m.D} {
				add(m.VoteUntil, 0, gauge, value)
			}
		}
		add(m.HeldUntil, m.Holds, map[bool]string{false: "h", true: "hd"}[m.Holds > 0], 1)
	}
	for total := range strings.SplitSeq(hash["votes"], ";") {
		if key, count, _ := strings.Cut(total, "="); atoi(parts(key, ":", 2)[0]) > now {
			kept[key] = atoi(count)
		}
	}
	if !maps.Equal(kept, summed) {
		t.Fatalf("the votes' totals are %v, and the members add up to %v", kept, summed)
	}
	Equal(t, "the field members", atoi(hash["members"]), counted)
	Equal(t, "the field suspects", atoi(hash["suspects"]), suspects)
}

const (
	historyProbes = 2
	historySteps  = 250
)

// spending is the cost of some permits, at the time that their calls were made.
type spending struct{ at, cost int64 }

// process is a client as a random history plays it.
type process struct {
	state.Caller
	sequence, unused int64
	generation       string
}

// randomHistory does random things to one breaker, and checks after each what must always hold.
type randomHistory struct {
	*world
	random    *rand.Rand
	limit     state.Rate
	processes []*process
	// failing is the share of calls that fail at present.
	failing float64
	spent   []spending

	// These follow what the scripts have returned.
	state       state.State
	transitions int64
	counted     state.Counts
	generations map[string]int64
}

func TestInvariantsHoldThroughRandomHistories(t *testing.T) {
	seeds := uint64(3)
	if os.Getenv("CI") == "true" {
		seeds = 12
	}
	inBothModes(t, func(w *world) {
		var transitions int64
		for seed := range seeds {
			w.Logf("seed %d", seed)
			transitions += playHistory(w, seed)
		}
		if transitions < 3*int64(seeds) {
			w.Fatalf("the histories had only %d transitions, so they show little", transitions)
		}
	})
}

func playHistory(w *world, seed uint64) (transitions int64) {
	h := &randomHistory{world: w, random: rand.New(rand.NewPCG(seed, 7)), state: state.Closed, generations: map[string]int64{}}
	limit := []string{"0", "30/s", "200/10s"}[seed%3]
	h.limit, _ = state.ParseRate(limit)
	Must(w, w.client.Del(w.ctx, w.BreakerKey("dep")).Err())
	w.opts.Observe, w.opts.MaxMembers = h.observe, 6
	w.random = func() int64 { return h.random.Int64N(randomRange) }
	w.policy(fmt.Sprint("window=4s min_calls=5 cooldown=500ms max_cooldown=2s probe_lease=1s ramp=1s probes=", historyProbes, " rate_limit=", limit))
	for range historySteps {
		h.step()
		h.check()
	}
	h.checkQuota()
	return h.transitions
}

func (h *randomHistory) step() {
	switch move := h.random.IntN(100); {
	case move < 1:
		h.pass(time.Duration(h.random.IntN(40)) * time.Second)
	case move < 25:
		h.pass(time.Duration(h.random.IntN(500)) * time.Millisecond)
	case move < 30:
		h.failing = []float64{0, 0, 0.3, 1, 1}[h.random.IntN(5)]
	case move < 33:
		h.operate()
	case move < 38 || len(h.processes) < 2:
		h.processes = append(h.processes, &process{Caller: state.Caller{Instance: fmt.Sprint("host", h.random.IntN(3)), Client: NewID(), Stream: 1}})
	case move < 43:
		h.leave()
	case move < 53:
		h.callOverREST()
	default:
		h.report()
	}
}

func (h *randomHistory) operate() {
	var err error
	switch h.random.IntN(4) {
	case 0:
		_, err = h.Force(h.ctx, dep, []state.State{state.Open, state.Closed}[h.random.IntN(2)], 1+h.random.Int64N(1000))
	case 1:
		_, err = h.Release(h.ctx, dep)
	case 2:
		_, err = h.Reset(h.ctx, dep)
	default:
		h.policy(fmt.Sprint("failure_percent=", 30+h.random.IntN(40)))
	}
	if !errors.Is(err, ErrForced) {
		Must(h, err)
	}
}

// leave ends a process's stream. It may come back with another.
func (h *randomHistory) leave() {
	i := h.random.IntN(len(h.processes))
	r := about("dep")
	r.Caller, r.Left, r.Exited = h.processes[i].Caller, true, h.random.IntN(2) == 0
	Must(h, h.Report(h.ctx, []state.Report{r}, wire.MinPace)[0].Err)
	if h.processes[i].Stream++; r.Exited {
		h.processes = slices.Delete(h.processes, i, i+1)
	}
}

func (h *randomHistory) outcomes(most int) (successes, failures int64) {
	for range h.random.IntN(most + 1) {
		if h.random.Float64() < h.failing {
			failures++
		} else {
			successes++
		}
	}
	return successes, failures
}

func (h *randomHistory) priority() state.Priority { return state.Priorities[h.random.IntN(3)] }

func (h *randomHistory) callOverREST() {
	request := state.PermitRequest{Breaker: "dep", Instance: "script", ID: NewID(), Priority: h.priority(), Cost: 1 + h.random.Int64N(4)}
	decision, view, err := h.Permit(h.ctx, request)
	if Must(h, err); !decision.Allowed {
		return
	}
	h.spent = append(h.spent, spending{h.Now(), request.Cost})
	if successes, failures := h.outcomes(1); successes+failures > 0 { // or else the outcome is never reported
		r := calls("script", successes, failures)
		r.Permit, r.Generation, r.Serial = request.ID, view.Generation, decision.Serial
		h.deliver([]state.Report{r})
	}
}

func (h *randomHistory) reportOf(p *process) state.Report {
	successes, failures := h.outcomes(8)
	r := calls(p.Instance, successes, failures)
	p.sequence++
	r.Caller, r.Sequence, r.Generation, r.Unused, p.unused = p.Caller, p.sequence, p.generation, p.unused, 0
	r.Started, r.Running, r.Latency = successes+failures, h.random.Int64N(5), state.Latency{30: successes}
	r.JustStarted, r.LocallyOpen = h.random.Int64N(r.Running+1), failures > 0 && h.random.IntN(8) == 0
	if h.failing == 1 && h.random.IntN(4) == 0 {
		r.Stuck, r.RetryAfter = r.Running-r.JustStarted, min(1, failures)*h.random.Int64N(700)
	}
	r.Policy = new(patch(h, []string{"", "", "max_wait=1s"}[h.random.IntN(3)]).Set)
	want := state.Want{Priority: h.priority(), Offered: h.random.Int64N(30), Over: h.random.Int64N(500)}
	for range h.random.IntN(6) {
		want.Costs = append(want.Costs, 1+h.random.Int64N(4))
	}
	r.Wants = []state.Want{want}
	return r
}

func (h *randomHistory) report() {
	var senders []*process
	var reports []state.Report
	for _, i := range h.random.Perm(len(h.processes))[:1+h.random.IntN(len(h.processes))] {
		senders, reports = append(senders, h.processes[i]), append(reports, h.reportOf(h.processes[i]))
	}
	for i, result := range h.deliver(reports) {
		if senders[i].generation = result.View.Generation; result.Grant == nil {
			continue
		}
		permits := result.Grant.Permits[0]
		if permits.Count > 0 && (result.View.Left > 0 || result.View.Forced) && result.View.State != state.Closed {
			h.Fatalf("%d permits were given while no call may be made: %+v", permits.Count, result.View)
		}
		// The worst for a sliding period is a call at the first moment of its permit, or at the last.
		if when := h.random.Int64N(5); when < 4 {
			h.spent = append(h.spent, spending{h.Now() + when%2*permits.Valid, permits.Count})
		} else {
			senders[i].unused = permits.Count
		}
	}
}

// deliver sends reports, and sometimes sends them again.
func (h *randomHistory) deliver(reports []state.Report) []Result {
	send := func() []Result {
		results := h.Report(h.ctx, reports, wire.MinPace)
		Must(h, results[0].Err)
		return results
	}
	epoch := h.hash("dep")["epoch"]
	results := send()
	if h.random.IntN(3) == 0 {
		before, counted := h.hash("dep"), h.counted
		send()
		after := h.hash("dep")
		for _, fields := range []map[string]string{before, after} {
			for field := range fields {
				// Any script may sweep another page, and once the circuit has closed it rewrites the void evidence of a member that it reads.
				tidied := strings.Contains(field, "sweep") || before["epoch"] != epoch && (field == "votes" || strings.HasPrefix(field, "p:"))
				if sortedParts(after[field]) != sortedParts(before[field]) && !tidied {
					h.Fatalf("a resend changed %s from %s to %s", field, before[field], after[field])
				}
			}
		}
		Equal(h, "the counts after a resend", h.counted, counted)
	}
	return results
}

// moves gives the changes of state that each cause may make. An operator's may make any.
var moves = map[state.Cause]string{
	state.ByFailurePercent: "closed>open closed>half_open", state.ByThrottling: "closed>open closed>half_open", state.ByBacklog: "closed>half_open",
	state.ByStuckCalls: "closed>open half_open>open", state.ByLocalCircuits: "closed>open", state.CooldownEnded: "open>half_open",
	state.ProbeFailed: "half_open>open", state.ProbeSucceeded: "open>half_open half_open>closed", state.Recovered: "half_open>closed open>closed",
}

func (h *randomHistory) observe(effect Effect) {
	h.counted.Add(effect.Counted)
	for _, e := range effect.Events {
		Equal(h, "the state that "+string(e.Cause)+" starts from", e.From, h.state)
		if h.state = e.To; e.From != e.To {
			h.transitions++
		}
		legal := slices.Contains(strings.Fields(moves[e.Cause]), string(e.From+">"+e.To))
		if !legal && !e.Cause.ByOperator() && (e.Cause != state.PolicyDeclared || e.From != e.To) {
			h.Fatalf("%s took the circuit from %s to %s", e.Cause, e.From, e.To)
		}
	}
}

func (h *randomHistory) check() {
	hash := h.hash("dep")
	expectConsistent(h.T, hash, h.Now())
	Equal(h, "the state, against the latest event", state.State(hash["state"]), h.state)
	if before, seen := h.generations[hash["generation"]]; seen {
		Equal(h, "transitions within one generation", h.transitions, before)
	}
	h.generations[hash["generation"]] = h.transitions
	if leases := len(decodeLeases(hash["leases"])); leases > historyProbes || leases > 0 && h.state != state.HalfOpen {
		h.Fatalf("%d leases while %s", leases, h.state)
	}
	if voters := decodeVotes(hash["votes"], h.Now(), atoi(hash["epoch"])).Marks[state.MarkVoter]; voters > int64(h.opts.MaxMembers) {
		h.Fatalf("%d voters, with a limit of %d", voters, h.opts.MaxMembers)
	}
	_, latest, _ := strings.Cut(hash["h:"+itoa((atoi(hash["events"])-1)%state.HistoryLength)], "|")
	Equal(h, "the state, against the history", decodeEvent(latest).To, h.state)
}

func (h *randomHistory) checkQuota() {
	if h.limit == 0 {
		return
	}
	var fullest int64
	for _, first := range h.spent {
		var sum int64
		for _, s := range h.spent {
			if s.at >= first.at && s.at <= first.at+h.limit.Period() {
				sum += s.cost
			}
		}
		fullest = max(fullest, sum)
	}
	if fullest > h.limit.Permits() || fullest < h.limit.Permits()/4 {
		h.Fatalf("the fullest period held %d permits, with a rate_limit of %s", fullest, h.limit)
	}
}
