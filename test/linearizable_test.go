package test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

// Nothing in this policy ends with time, so a history is explained by its requests alone.
const (
	modelPolicy = `{"failure_count":1,"quorum_percent":0,"window":"1h","cooldown":"1h","probe_lease":"1h","ramp":0,"probes":2,"probe_successes":2}`
	modelProbes = 2
)

// request is one operation. An outcome's permit is the id of the request that was granted it.
type request struct {
	verb, permit string
}

type answer struct {
	// state is empty for a permit, and for a reset that met an override.
	state          state.State
	allowed, probe bool
}

// circuit is the model. permits lists those of this generation that have no outcome yet.
type circuit struct {
	state     state.State
	forced    bool
	permits   string
	successes int
}

func (c circuit) step(r request) (circuit, answer) {
	switch r.verb {
	case "permit":
		probe := c.state == state.HalfOpen && strings.Count(c.permits, "<") < modelProbes
		if !probe && c.state != state.Closed {
			return c, answer{}
		}
		permits := append(strings.Fields(c.permits), r.permit)
		slices.Sort(permits)
		c.permits = strings.Join(permits, " ") + " "
		return c, answer{allowed: true, probe: probe}
	case "success", "failure", "ignored":
		c = c.settle(r)
	case "open", "closed":
		c = circuit{state: state.State(r.verb), forced: true}
	case "release":
		if c.forced {
			c = circuit{state: map[state.State]state.State{state.Open: state.HalfOpen, state.Closed: state.Closed}[c.state]}
		}
	case "reset":
		if c.forced {
			return c, answer{}
		}
		c = circuit{state: state.Closed}
	}
	return c, answer{state: c.state}
}

func (c circuit) settle(r request) circuit {
	if !strings.Contains(c.permits, r.permit) || c.forced {
		return c
	}
	c.permits = strings.Replace(c.permits, r.permit+" ", "", 1)
	if r.verb == "failure" {
		return circuit{state: state.Open}
	}
	if r.verb == "success" && c.state == state.HalfOpen {
		if c.successes++; c.successes == 2 {
			return circuit{state: state.Closed}
		}
	}
	return c
}

var model = porcupine.Model{
	Init: func() any { return circuit{state: state.Closed} },
	Step: func(before, in, out any) (bool, any) {
		after, want := before.(circuit).step(in.(request))
		return want == out.(answer), after
	},
}

// perform makes a request. It returns a granted permit's text too.
func perform(s Service, name string, r request, permit string) (answer, string) {
	var b protocol.Breaker
	switch r.verb {
	case "permit":
		p := Do[protocol.Permit](s, "POST", "/v1/breakers/"+name+"/permits", "")
		return answer{allowed: p.Allowed, probe: p.Probe}, p.Permit
	case "success", "failure", "ignored":
		b = s.Change("POST", name+"/outcomes", string(wire.JSON(protocol.Outcome{Outcome: r.verb, Permit: permit})))
	case "open", "closed":
		b = s.Change("PUT", name+"/override", `{"state":"`+r.verb+`","reason":"test"}`)
	case "release":
		b = s.Change("DELETE", name+"/override", "")
	case "reset":
		if status, _ := s.Try("POST", "/v1/breakers/"+name+"/reset", ""); status == 200 {
			b.State = state.Closed
		}
	default:
		b = s.Change("GET", name, "")
	}
	return answer{state: b.State}, ""
}

func TestConcurrentHistoriesAreLinearizable(t *testing.T) {
	quick(t)
	url := StartRedis(t).URL()
	replicas := []*replica{newReplica(t, "--redis", url).start(), newReplica(t, "--redis", url).start()}
	verbs := strings.Fields(strings.Repeat("permit ", 14) + "success success success success success failure ignored get open open closed release release release release reset")
	probes := 0
	for round := range size(8, 200) {
		name, began := fmt.Sprint("dep", round), time.Now()
		replicas[0].Change("PUT", name+"/policy?create=true", modelPolicy)
		var histories [4][]porcupine.Operation
		var callers sync.WaitGroup
		for caller := range histories {
			callers.Go(func() {
				random, held := random(round*len(histories)+caller), [][2]string{}
				for i := range 60 {
					r, permit := request{verb: verbs[random.IntN(len(verbs))], permit: fmt.Sprintf("<%d.%d>", caller, i)}, ""
					if slices.Contains([]string{"success", "failure", "ignored"}, r.verb) {
						if len(held) == 0 {
							continue
						}
						// Permits stay on the list, so some outcomes are repeated or stale.
						pick := held[max(0, len(held)-1-random.IntN(2))]
						r.permit, permit = pick[0], pick[1]
					}
					called := time.Since(began)
					got, granted := perform(replicas[random.IntN(2)].Service, name, r, permit)
					histories[caller] = append(histories[caller], porcupine.Operation{
						ClientId: caller, Input: r, Output: got, Call: int64(called), Return: int64(time.Since(began)),
					})
					if granted != "" {
						held = append(held, [2]string{r.permit, granted})
					}
				}
			})
		}
		callers.Wait()
		history := slices.Concat(histories[:]...)
		if !porcupine.CheckOperations(model, history) {
			t.Fatalf("round %d of seed %d has no legal order: %+v", round, *seed, history)
		}
		for _, operation := range history {
			if operation.Output.(answer).probe {
				probes++
			}
		}
		events := Do[protocol.Events](replicas[1].Service, "GET", "/v1/breakers/"+name+"/events", "").Events
		for i, event := range events[1:] {
			Equal(t, "the state that the next event left", events[i].From, event.To)
		}
	}
	if probes == 0 {
		t.Fatal("no history had a probe")
	}
}
