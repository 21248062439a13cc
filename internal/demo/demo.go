// Package demo puts two fleets through the same incidents, and narrates what each loses.
// One shares a breaker. The other has a breaker in each instance.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	instances    = 20
	callEvery    = 160 * time.Millisecond
	demand       = int(instances * time.Second / callEvery)
	deadline     = time.Second
	star         = "payments"
	paymentTakes = 50 * time.Millisecond
	// sick is the one instance that cannot reach search.
	sick = "web-3"
)

// act is an incident, with the calm before it and the time that its losses are counted for afterwards.
type act struct {
	name, story         string
	calm, length, after time.Duration
	// workers is how many payments has meanwhile.
	workers int
}

var acts = []act{
	{name: "overload", story: "payments can serve only 60 calls a second, and queues the rest", calm: 3 * time.Second, length: 12 * time.Second, after: 6 * time.Second, workers: 3},
	{name: "outage", story: "payments is down", calm: 3 * time.Second, length: 6 * time.Second, after: 6 * time.Second},
}

type demo struct {
	began         time.Time
	service       wire.Endpoint
	shared, apart *fleet

	mu  sync.Mutex
	out io.Writer
}

// Run drives the service at serverURL until the context ends.
func Run(ctx context.Context, serverURL string, out io.Writer) error {
	d := &demo{began: time.Now(), service: wire.Endpoint{URL: serverURL, HTTP: http.DefaultClient}, shared: newFleet(), apart: newFleet(), out: out}
	defer d.shared.close()
	defer d.apart.close()
	fmt.Fprintf(out, "Two fleets of %d instances each make %d calls a second to payments, with a deadline of %s.\n", instances, demand, deadline)
	fmt.Fprintf(out, "One shares a breaker, with no settings. The other has a gobreaker in each instance (6 failures in a row, %s open).\n", peerCooldown)
	fmt.Fprintf(out, "The first also calls postgres, which is healthy, and search, which fails for %s alone.\n\n", sick)
	fmt.Fprintf(out, "%9s%-*s%s\n", "", columnWidth, "breakerd  (# served, x failed, . refused)", "a breaker in each instance")
	for i := range instances {
		if err := d.shared.addClient(serverURL, fmt.Sprint("web-", i+1)); err != nil {
			return err
		}
		d.apart.addPeer()
	}
	var narrator sync.WaitGroup
	defer narrator.Wait()
	narrator.Go(func() { d.narrate(ctx) })
	for i := 0; ctx.Err() == nil; i++ {
		d.play(ctx, acts[i%len(acts)])
	}
	return nil
}

func (d *demo) play(ctx context.Context, a act) {
	if !pause(ctx, a.calm) {
		return
	}
	d.say("-- %s: %s", a.name, a.story)
	before := d.setWorkers(a.workers)
	if !pause(ctx, a.length) {
		return
	}
	d.say("-- payments has healed")
	healed := d.setWorkers(plenty)
	if !pause(ctx, a.after) {
		return
	}
	for i, end := range d.totals() {
		during, after := healed[i].minus(before[i]), end.minus(healed[i])
		d.say("-- the %s with %-15s %4d served in %s each, %4d failed, %4d refused after it was over",
			a.name, [...]string{"breakerd:", "a breaker each:"}[i], during.served, during.latency(), during.failed, after.refused)
	}
}

func (d *demo) totals() [2]counts { return [2]counts{d.shared.totals(), d.apart.totals()} }

func (d *demo) setWorkers(n int) [2]counts {
	d.shared.payments.setWorkers(n)
	d.apart.payments.setWorkers(n)
	return d.totals()
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

const columnWidth = 54

// narrate prints a line for each second's calls.
func (d *demo) narrate(ctx context.Context) {
	var last [2]counts
	tripped := false
	for second := d.began.Add(time.Second); pause(ctx, time.Until(second)); second = second.Add(time.Second) {
		b, err := wire.Call[protocol.Breaker](ctx, d.service, http.MethodGet, "/v1/breakers/"+star, nil)
		if err != nil {
			continue // an operator may have just deleted it
		}
		if b.Trip != nil && b.Override == nil && !tripped {
			d.say("-- trip: %s", b.Trip.Summary)
		}
		tripped = b.Trip != nil
		shown := string(b.State)
		if b.Override != nil {
			shown = "forced " + shown
		} else if b.Adaptive != nil && b.Adaptive.Limit > 0 {
			shown += " " + protocol.FormatRate(b.Adaptive.Limit) + "/s"
		}
		now := d.totals()
		d.say("%-*s%s", columnWidth, now[0].minus(last[0]).bar()+" "+shown, now[1].minus(last[1]).bar())
		last = now
	}
}

// bar draws the calls as shares of a fixed width. Any failure shows, however few.
func (c counts) bar() string {
	const width = 28
	all := max(1, c.served+c.failed+c.refused)
	failed := (c.failed*width + all - 1) / all
	served := min((c.served*width+all/2)/all, width-failed)
	bar := strings.Repeat("#", served) + strings.Repeat("x", failed) + strings.Repeat(".", width-served-failed)
	if c.served == 0 {
		return bar + "       "
	}
	return fmt.Sprintf("%s %6s", bar, c.latency())
}

func (d *demo) say(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintf(d.out, "%6.1fs  %s\n", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}
