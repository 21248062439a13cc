package virtual

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// intercept lets handle answer the requests whose path ends as given. It passes one on by returning false.
func (f fleet) intercept(pathEnd string, handle func(http.ResponseWriter, *http.Request) bool) {
	f.Intercept(func(replica http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, pathEnd) || !handle(w, r) {
				replica.ServeHTTP(w, r)
			}
		})
	})
}

func TestAClientWhoseReportsOnceFailedStillAsksToProbe(t *testing.T) {
	onFleet(t, func(f fleet) {
		only := f.join("web", 1, windowed)[0]
		f.intercept("/reports", func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		})
		Must(f, only.Return(nil))
		time.Sleep(4 * time.Second)
		status := only.Client.Status()
		Equal(f, "connected", status.Connected, true)
		ErrorContains(f, status.Err, "report was not counted", "503")

		var asked atomic.Int64
		f.intercept("/reports", func(_ http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			asked.Add(int64(bytes.Count(body, []byte(`"costs"`))))
			return false
		})
		time.Sleep(time.Hour)
		Must(f, only.Client.Status().Err)
		f.Force("dep", "open", "1s")
		time.Sleep(2 * time.Second)
		Must(f, only.Return(nil))
		Equal(f, "requests for a probe", asked.Load(), 1)
		time.Sleep(10 * time.Millisecond) // the probe is reported
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

func TestAReportWithAnUnknownFieldIsCounted(t *testing.T) {
	onFleet(t, func(f fleet) {
		f.intercept("/reports", func(_ http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`{"name`), []byte(`{"from_the_future":[1],"name`))))
			return false
		})
		each(f.join("web", 1, windowed), nil)
		time.Sleep(time.Second)
		Equal(f, "successes", f.Peek("dep").Window.Successes, 1)
	})
}

func TestAnUnreadableViewCostsOnlyItsOwnBreaker(t *testing.T) {
	for _, view := range []string{
		`"state":"open","left_ms":60000,"live":{"probes":1000}`, `"state":"ajar"`, `"state":"open","left_ms":"soon"`, `"state":"open","left_ms":-1`,
	} {
		onFleet(t, func(f fleet) {
			f.intercept("", func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/v1/reports" {
					_, _ = io.WriteString(w, `{"pace_ms":100}`)
					return true
				}
				_, _ = fmt.Fprint(w, "event: snapshot\n"+`data: {"now_ms":1,"novel":1,"policies":{"*":{"probes":1000}},"views":[7,`+
					`{"name":"dep","version":9007199254740991,`+view+`},{"name":"other","version":1,"state":"open","forced":true,"forever":true,"novel":{}}]}`+"\n\n")
				<-r.Context().Done()
				return true
			})
			only := f.join("web", 1, windowed)[0]
			other, _ := only.Client.Breaker("other")
			Equal(f, "connected", only.Client.Status().Connected, true)
			Equal(f, "the other breaker", testfleet.Reason(other.Do(f.Context(), func(context.Context) error { return nil })), client.ReasonForcedOpen)
			// Half of these fail, which opens a local circuit only when it does not count on the fleet's.
			for i := range 20 {
				Equal(f, view+": refusal", testfleet.Reason(only.Return(map[int]error{1: errDown}[i%2])), "")
			}
			Equal(f, view+": refusal", testfleet.Reason(only.Return(nil)), client.ReasonLocalOpen)
		})
	}
}

func TestAnInnerCallOnTheSameBreakerIsPartOfTheProbe(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		only := f.join("web", 1, policy)[0]
		f.timeUntilOpen(10*time.Millisecond, func() { _ = only.Return(errDown) })
		time.Sleep(time.Minute)
		var leaked context.Context
		made, before := 0, only.Client.Stats()[0]
		// A refusal from memory takes no time, and permits come only as time passes.
		for ; made == 0; time.Sleep(100 * time.Millisecond) {
			_ = only.Do(f.Context(), func(ctx context.Context) error {
				leaked = ctx
				return only.Do(ctx, func(context.Context) error { made++; return nil })
			})
		}
		after := only.Client.Stats()[0]
		Equal(f, "successes counted", after.Successes-before.Successes, 1)
		Equal(f, "calls ignored", after.Ignored, 0)
		every(100*time.Millisecond, 10*time.Second, func() {
			_ = only.Do(f.Context(), func(ctx context.Context) error { return only.Do(ctx, func(context.Context) error { return nil }) })
		})
		Equal(f, "state", f.Peek("dep").State, state.Closed)

		f.Trip("dep", "1h")
		f.Change("PATCH", "dep/policy", `{"adaptive":false}`)
		f.timeUntilOpen(10*time.Millisecond, func() { _ = only.Return(errDown) })
		Equal(f, "a call with a finished probe's context", testfleet.Reason(only.Do(leaked, func(context.Context) error { return nil })), client.ReasonOpen)
	})
}
