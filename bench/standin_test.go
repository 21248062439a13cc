package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// standInRate is the calls a second that a stand-in makes on each of its breakers.
const standInRate = 5

// crowd is what the stand-ins share.
type crowd struct {
	// links holds the idle connections to each replica.
	links map[string]chan reportLink
	// decoded holds the view in each line of the stream.
	decoded sync.Map
	// down makes every call on the first breaker fail.
	down atomic.Bool
	// limited counts the stand-ins whose first breaker is not closed.
	limited atomic.Int64
	// successes were reported and taken. lost counts the reports that were not, and moves the streams that broke.
	successes, lost, moves atomic.Int64
}

// standIn follows the protocol as a client would, at a fraction of the cost:
// it reckons its calls when it reports, and has no local circuit.
type standIn struct {
	*crowd
	id      string
	servers []string
	wake    chan struct{}

	mu     sync.Mutex
	stream int64
	views  [busyBreakers]state.View
	// heads has the start of each breaker's entry.
	heads [busyBreakers]string

	sequence int64
	pace     time.Duration
	// These are of the first breaker. Its calls up to callsAt have been reckoned. Those that wait have asked for permits.
	callsAt, askAt, permitsUntil    time.Time
	permits, waiting, made, refused int64
}

func (s *standIn) server() (address string, stream int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.servers[max(0, s.stream-1)%int64(len(s.servers))], s.stream
}

func dial(ctx context.Context, address string) (net.Conn, func(), error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return conn, func() { stop(); conn.Close() }, nil
}

func (s *standIn) watch(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(rand.N(100 * time.Millisecond)) {
		s.mu.Lock()
		s.stream++
		s.mu.Unlock()
		address, stream := s.server()
		conn, hangUp, err := dial(ctx, address)
		if err != nil {
			continue
		}
		// HTTP/1.0 has no chunks, so each line is whole.
		fmt.Fprintf(conn, "GET /v1/watch HTTP/1.0\r\nHost: localhost\r\n%s: %s.%d\r\n\r\n", wire.StreamHeader, s.id, stream)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"name"`)) {
				s.apply(s.readView(lines.Text()))
			}
		}
		if hangUp(); ctx.Err() == nil {
			s.moves.Add(1)
		}
	}
}

// readView decodes each line once for all.
func (c *crowd) readView(line string) (view state.View) {
	if known, ok := c.decoded.Load(line); ok {
		return known.(state.View)
	}
	_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &view) // a view that is lost shows in the figures
	c.decoded.Store(line, view)
	return view
}

func (s *standIn) hold(i int, view state.View) {
	s.views[i], s.heads[i] = view, fmt.Sprintf(`,{"name":"dep-%d","generation":%q,"version":%d,"policy":{}`, i, view.Generation, view.Version)
}

func (s *standIn) apply(view state.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := int(view.Name[len(view.Name)-1] - '0')
	held := &s.views[i]
	if view.Version <= held.Version {
		return
	}
	if was, is := held.Version > 0 && held.State != state.Closed, view.State != state.Closed; i == 0 && was != is {
		s.limited.Add(map[bool]int64{true: 1, false: -1}[is])
	}
	moved := view.Generation != held.Generation
	if s.hold(i, view); i == 0 {
		if pacedAt := s.callsAt.Add(s.pace - 20*time.Millisecond); moved || pacedAt.Before(s.askAt) {
			s.askAt = pacedAt
		}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// firstEntry reckons the first breaker's calls since its last entry, and returns how many succeeded.
func (s *standIn) firstEntry(body *bytes.Buffer, now time.Time) (successes int64) {
	view, over := &s.views[0], now.Sub(s.callsAt)
	calls := int64(over.Seconds()*standInRate + rand.Float64())
	admitted, limited, mayAsk := calls, view.Version > 0 && view.State != state.Closed, !now.Before(s.askAt)
	if limited {
		admitted = min(calls, s.permits)
		if s.permits -= admitted; now.After(s.permitsUntil) {
			s.permits = 0
		}
		if mayAsk {
			s.waiting = min(calls-admitted, 1+int64(min(over, now.Sub(s.askAt)).Seconds()*standInRate))
		}
	}
	made, refused := s.made+admitted, s.refused+calls-admitted-s.waiting
	s.callsAt, s.made, s.refused = now, 0, 0
	fmt.Fprintf(body, `{"name":"dep-0","generation":%q,"version":%d,"policy":{},"started":%d`, view.Generation, view.Version, made)
	if s.down.Load() {
		fmt.Fprintf(body, `,"failures":%[1]d,"failure_run":%[1]d`, made)
	} else {
		successes = made
		fmt.Fprintf(body, `,"successes":%[1]d,"latency":{"30":%[1]d}`, made)
	}
	if limited && refused > 0 {
		fmt.Fprintf(body, `,"refused":%[1]d,"refusals":{%[2]q:%[1]d}`, refused, view.State)
	}
	if limited && mayAsk && calls > 0 {
		costs := strings.TrimSuffix(strings.Repeat("1,", int(s.waiting)), ",")
		fmt.Fprintf(body, `,"wants":[{"priority":"normal","costs":[%s],"offered":%d,"over_ms":%d,"held":%d}]`, costs, calls, over.Milliseconds(), s.permits)
	}
	body.WriteByte('}')
	return successes
}

// compose writes a report. One that is not at the pace is of the first breaker alone.
func (s *standIn) compose(body *bytes.Buffer, now time.Time, sinceWhole time.Duration) (successes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sequence++
	body.Reset()
	fmt.Fprintf(body, `{"instance":%[1]q,"client":%[1]q,"sequence":%d,"stream":%d,"breakers":[`, s.id, s.sequence, s.stream)
	successes = s.firstEntry(body, now)
	calls := int64(sinceWhole.Seconds()*standInRate + rand.Float64())
	counts := fmt.Sprintf(`,"started":%[1]d,"successes":%[1]d,"latency":{"30":%[1]d}}`, calls)
	for i := 1; i < busyBreakers && sinceWhole > 0; i++ {
		body.WriteString(s.heads[i])
		body.WriteString(counts)
		successes += calls
	}
	body.WriteString("]}")
	return successes
}

func (s *standIn) report(ctx context.Context) {
	var body bytes.Buffer
	wholeAt := time.Now()
	s.callsAt, s.pace = wholeAt, rand.N(wire.MaxPace)
	for prompt := false; ; {
		wait := s.nextReport(wholeAt, prompt)
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
			continue
		case <-time.After(wait):
		}
		now, sinceWhole := time.Now(), time.Duration(0)
		if now.Sub(wholeAt) >= s.pace {
			sinceWhole, wholeAt = now.Sub(wholeAt), now
		}
		successes := s.compose(&body, now, sinceWhole)
		receipt, err := s.send(body.Bytes())
		for ; err != nil && time.Since(now) < 2500*time.Millisecond; receipt, err = s.send(body.Bytes()) {
			time.Sleep(100 * time.Millisecond)
		}
		if err != nil || len(receipt.Rejected) > 0 {
			s.lost.Add(1)
			continue
		}
		s.successes.Add(successes)
		prompt = s.receive(receipt)
	}
}

// nextReport is at the pace, or at the next call that finds no permit and may ask, or whose outcome is wanted at once.
func (s *standIn) nextReport(wholeAt time.Time, prompt bool) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait, nextCall := s.pace-time.Since(wholeAt), rand.N(2*time.Second/standInRate)
	switch view := &s.views[0]; {
	case view.Version == 0 || view.State == state.Closed:
		return wait
	case prompt && s.made > 0:
		return 0
	}
	return min(wait, max(time.Until(s.askAt), time.Duration(s.permits)*time.Second/standInRate)+nextCall)
}

func (s *standIn) receive(receipt wire.Receipt) (prompt bool) {
	for _, view := range receipt.Views {
		s.apply(view)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pace = state.Duration(receipt.Pace)
	for _, grant := range receipt.Grants {
		for _, given := range grant.Permits {
			s.permits, s.askAt = s.permits+given.Count, time.Now().Add(state.Duration(given.AskAfter))
			s.permitsUntil, prompt = time.Now().Add(state.Duration(given.Valid)), grant.Prompt
		}
	}
	served := min(s.waiting, s.permits)
	s.made, s.refused, s.permits, s.waiting = s.made+served, s.refused+s.waiting-served, s.permits-served, 0
	return prompt
}

// reportLink is a connection that is kept for one report after another. The stand-ins
// share them, since with two of its own for each, a process would run out of files.
type reportLink struct {
	conn   net.Conn
	reader *bufio.Reader
}

func (s *standIn) send(body []byte) (receipt wire.Receipt, err error) {
	address, _ := s.server()
	var l reportLink
	select {
	case l = <-s.links[address]:
	default:
		if l.conn, err = net.Dial("tcp", address); err != nil {
			return receipt, err
		}
		l.reader = bufio.NewReader(l.conn)
	}
	if receipt, err = l.exchange(body); err != nil {
		l.conn.Close()
		return receipt, err
	}
	s.links[address] <- l
	return receipt, nil
}

func (l reportLink) exchange(body []byte) (receipt wire.Receipt, err error) {
	_ = l.conn.SetDeadline(time.Now().Add(2 * time.Second)) // the write fails too
	if _, err = fmt.Fprintf(l.conn, "POST /v1/reports HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body); err != nil {
		return receipt, err
	}
	if status, err := l.lineStarting("HTTP/"); err != nil || !bytes.Contains(status, []byte(" 200 ")) {
		return receipt, cmp.Or(err, errors.New(string(status)))
	}
	text, err := l.lineStarting("{") // the body is one line
	return receipt, cmp.Or(err, json.Unmarshal(text, &receipt))
}

func (l reportLink) lineStarting(prefix string) (line []byte, err error) {
	for err == nil && !bytes.HasPrefix(line, []byte(prefix)) {
		line, err = l.reader.ReadSlice('\n')
	}
	return line, err
}
