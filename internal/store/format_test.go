package store

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// The files in testdata are what releases stored. Never change them: a new release adds a directory.

// load fills the store with a release's sample, and sets the clock to a time just after it was taken.
func (w *world) load(release string, now int64) {
	data, err := os.ReadFile("testdata/" + release + "/redis.json")
	Must(w, err)
	var stored struct {
		Hashes map[string]map[string]string `json:"hashes"`
	}
	Must(w, json.Unmarshal(data, &stored))
	for key, fields := range stored.Hashes {
		Must(w, w.client.HSet(w.ctx, key, fields).Err())
		if name, isBreaker := strings.CutPrefix(key, w.BreakerKey("")); isBreaker {
			Must(w, w.client.ZAdd(w.ctx, w.IndexKey(), redis.Z{Member: name}).Err())
		}
	}
	w.own.Store(nil) // the sample has its own file's policies
	w.now.Store(now)
}

const release2TakenAt = 1798706595704

func (w *world) names() []string {
	names, err := w.AllNames(w.ctx)
	Must(w, err)
	return names
}

// contents returns every breaker's fields, once a script has reached each.
func (w *world) contents() string {
	var lines []string
	for _, name := range w.names() {
		w.must(w.Get(w.ctx, name))
		hash := w.hash(name)
		expectConsistent(w.T, hash, w.Now())
		for field, value := range hash {
			lines = append(lines, fmt.Sprintln(name, field, sortedParts(value)))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// sortedParts makes two values of a field comparable, since Lua's tables have no fixed order.
func sortedParts(value string) string {
	items := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("{,;}", r) })
	slices.Sort(items)
	return strings.Join(items, " ")
}

func (w *world) hash(name string) map[string]string {
	hash, err := w.client.HGetAll(w.ctx, w.BreakerKey(name)).Result()
	Must(w, err)
	return hash
}

var format1Field = regexp.MustCompile(`(?m)^\S+ ([mvc]:\S*|at|ballots|throttle|cut_off_at|recount|recounted_at|indexed_at|sweep_at|census_at|census_gap|timeline\w*|charted_window|past_windows) `)

func expectSampleOverrides(t *testing.T, s *Store) {
	for name, want := range map[string]string{
		"stripe:charge": fmt.Sprint("open ", startOfTime+time.Hour.Milliseconds(), " {}"),
		"search":        `closed 0 {"failure_percent":30,"backoff":1.5,"shadow":true}`,
	} {
		b, err := s.Get(t.Context(), name)
		Must(t, err)
		live, _ := json.Marshal(b.Live)
		Equal(t, name, fmt.Sprintf("%s %d %s", b.State, b.EndsAt, live), want)
		Equal(t, "note", b.Note, state.Note{Actor: "on-call", Token: "ops", Reason: "maintenance | café"})
	}
}

func TestFormat1OpensInRedis(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.load("format1", startOfTime+16_000)
		Equal(w, "a field that is left over", format1Field.FindString(w.contents()), "")
		Equal(w, "names", fmt.Sprint(w.names()), "[dep search stripe:charge]")
		Equal(w, "who edited the policy", w.must(w.Get(w.ctx, "search")).LastEdit.Actor, "on-call")
		expectSampleOverrides(w.T, w.Store)

		b := w.expect(state.HalfOpen)
		Equal(w, "failures, timed calls, members, events", fmt.Sprint(b.Sum().Failures, b.Latency.Calls(), len(b.Members), len(b.History)), "20 2 1 2")
		Equal(w, "the code's ramp and the file's cooldown", fmt.Sprint(b.Policy()[state.Ramp], b.Policy()[state.Cooldown]), "5000 10000")
		_, decision := w.ask("web-2")
		Equal(w, "while the probe from before is out", decision.Reason, state.RefusedProbing)
		w.send(state.Report{Caller: state.Caller{Instance: "web-1"}, Entry: state.Entry{Permit: "LEASE0000001", Generation: b.Generation, Successes: 1}})
		w.expect(state.Closed)

		Must(w, w.client.HSet(w.ctx, w.keys.meta(), "format", Format+1).Err())
		_, err := w.Check(w.ctx)
		ErrorContains(w, err, "upgrade breakerd")
	})
}

func TestAnOutageGoesOnThroughTheMigration(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.load("release2", release2TakenAt)
		Equal(w, "a field that is left over", format1Field.FindString(w.contents()), "")
		Equal(w, "the format, which stops older replicas", w.client.HGet(w.ctx, w.MetaKey(), "format").Val(), "2")
		for name, want := range map[string]string{
			"adaptive-outage":   "open, 57 a second since 1798706577611, stuck after 1000, 3 of 3 failing",
			"no-policy":         "open, 60 a second since 1798706591576, stuck after 0, 0 of 3 failing",
			"adaptive-overload": "half_open, 60 a second since 1798706595704, stuck after 1000, 3 of 3 failing",
			"adaptive-healthy":  "closed, 60 a second since 0, stuck after 1000, 0 of 3 failing",
		} {
			var controller struct{ Traffic, Since float64 }
			Must(w, json.Unmarshal([]byte(w.hash(name)["controller"]), &controller))
			b := w.must(w.Get(w.ctx, name))
			Equal(w, name, fmt.Sprintf("%s, %.0f a second since %.0f, stuck after %d, %d of %d failing",
				b.State, controller.Traffic, 1000*controller.Since, b.Learned.StuckAfter, b.Votes.Marks[state.MarkFailing], b.Votes.Instances()), want)
			Equal(w, name+" is held to a rate", b.Controller.Rate > 0, b.State != state.Closed)
		}
		var failed, labelled int64
		for _, p := range w.must(w.Get(w.ctx, "adaptive-outage")).Series() {
			failed, labelled = failed+p.Failures, labelled+p.Labels().Kinds[state.OtherKind]
		}
		Equal(w, "the failures on its chart, and their kinds", fmt.Sprint(failed, labelled), "63 63")
		Equal(w, "the end of a cooldown", w.must(w.Get(w.ctx, "window-open")).EndsAt, 1798707075034)
	})
}

func TestARetryAfterRunsOnThroughTheMigration(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.load("release2", release2TakenAt)
		throttle := strings.Split(w.hash("adaptive-outage")["throttle"], ",")
		throttle[4] = itoa(w.Now() + 20_000)
		Must(w, w.client.HSet(w.ctx, w.BreakerKey("adaptive-outage"), "throttle", strings.Join(throttle, ",")).Err())
		Equal(w, "the wait", w.must(w.Get(w.ctx, "adaptive-outage")).View.Left, 20_000)
	})
}

func TestClientsKeepTheirPlacesThroughTheMigration(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.load("release2", release2TakenAt)
		report := func(client string, sequence int64) *Breaker {
			r := from(client, calls("web-1", 1000, 0))
			r.Name, r.Sequence, r.Policy = "recovered", sequence, &state.Layer{}
			return w.must(w.Outcome(w.ctx, r))
		}
		before := w.must(w.Get(w.ctx, "recovered")).Sum()
		Equal(w, "the window after a resend of the last report", report("GB7OW5CP2IK4", 518).Sum(), before)
		w.pass(5 * time.Minute)
		Equal(w, "the cooldown in the code of clients that are still connected", report("newcomer", 1).Policy()[state.Cooldown], 1000)
	})
}

func TestTheMigrationEndsTheSameHoweverItIsShared(t *testing.T) {
	t.Parallel()
	sample := func(url string) *world {
		w := newWorld(t, url, Options{})
		w.load("release2", release2TakenAt)
		return w
	}
	replica := func(url string) *world {
		w := newWorld(t, url, Options{})
		w.own.Store(nil)
		w.now.Store(release2TakenAt)
		return w
	}
	want := sample(StartRedis(t).URL()).contents()

	url := StartRedis(t).URL()
	first := sample(url)
	_, err := first.Views(first.ctx, first.names()[:4])
	Must(t, err)
	Equal(t, "a breaker that the first replica did not reach", first.hash("window-open")["ballots"] != "", true)
	Equal(t, "after a replica stopped halfway", replica(url).contents(), want)

	url = StartRedis(t).URL()
	names := sample(url).names()
	var starting errgroup.Group
	for range 4 {
		w := replica(url)
		starting.Go(func() error {
			_, err := w.Views(w.ctx, names)
			return err
		})
	}
	Must(t, starting.Wait())
	Equal(t, "after replicas started at once", replica(url).contents(), want)
}

func TestALastWriteByAnOldReplicaIsMigratedToo(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.load("release2", release2TakenAt)
		old := w.hash("adaptive-outage")
		before := w.must(w.Get(w.ctx, "adaptive-outage"))
		// It finds no member of its own kind, so it counts one more, and no controller, so it starts a cooldown.
		Must(w, w.client.HSet(w.ctx, w.BreakerKey("adaptive-outage"),
			"at", w.Now(), "members", 4, "ends_at", w.Now()+30_000, "m:web-1", old["m:web-1"], "v:web-1", old["v:web-1"], "throttle", "0,1").Err())
		Equal(w, "a field that is left over", format1Field.FindString(w.contents()), "")
		after := w.must(w.Get(w.ctx, "adaptive-outage"))
		Equal(w, "members", len(after.Members), 3)
		Equal(w, "the wait before the next call", after.View.Left, 0)
		Equal(w, "the controller", after.Controller, before.Controller)
		Equal(w, "what was learned", after.Learned, before.Learned)
	})
}
