package test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

func TestAFloodOfNamesIsBoundedAndSparesTheRest(t *testing.T) {
	quick(t)
	store, limit := StartRedis(t), size(500, 50_000)
	s := newReplica(t, "--redis", store.URL(), "--max-breakers", fmt.Sprint(limit)).start()
	s.Trip("open", "1h")
	s.Force("forced", "open", "1h")
	next := 0
	flood := func() (rejected int) {
		for range limit / 250 {
			report := wire.Report{Instance: "flood", Client: "flood-client", Sequence: int64(next + 1)}
			for range 250 {
				next++
				report.Entries = append(report.Entries, state.Entry{Name: fmt.Sprint("name", next), Successes: 1})
			}
			// A busy machine may take too long to make so many breakers. A client then resends.
			var receipt wire.Receipt
			Eventually(t, "the report is taken", func() bool {
				var err error
				receipt, err = wire.Call[wire.Receipt](t.Context(), s.Endpoint, "POST", "/v1/reports", wire.JSON(report))
				return err == nil && !slices.ContainsFunc(receipt.Rejected, func(r wire.Rejection) bool { return strings.Contains(r.Detail, "unavailable") })
			})
			for _, rejection := range receipt.Rejected {
				Contains(t, rejection.Detail, "raise --max-breakers")
				rejected++
			}
		}
		return rejected
	}
	series := func() int {
		_, page := s.Try("GET", "/metrics", "")
		return strings.Count(page, "\ncircuit_breaker_")
	}
	Equal(t, "rejected of the first flood", flood(), 2)
	seriesAtLimit := series()
	Equal(t, "rejected of the second", flood(), limit)
	Equal(t, "breakers' keys", len(store.Keys(t.Context(), "breakerd:default:b:*").Val()), limit)
	// The namespace's own keys come and go as incidents are looked for.
	const sharedKeys = 6
	Equal(t, "other keys are few", store.DBSize(t.Context()).Val() <= int64(limit+sharedKeys), true)
	Equal(t, "series", series(), seriesAtLimit)
	Equal(t, "the two from before", [2]state.State{s.Peek("open").State, s.Peek("forced").State}, [2]state.State{state.Open, state.Open})
	status, _ := s.Try("POST", "/v1/breakers/one-more/permits", "")
	Equal(t, "status for a client", status, 429)
	s.Force("one-more", "open", "1h")
}

func TestOversizedSlowAndSurplusRequestsAreRefused(t *testing.T) {
	quick(t)
	s := newReplica(t, "--max-streams", "1").start()
	const post = "POST /v1/reports HTTP/1.1\r\nHost: localhost\r\n"
	slowHeaders, slowBody := send(t, s.Addr, post), send(t, s.Addr, post+"Content-Length: 100\r\n\r\n{")
	reply := func(conn io.Reader) string {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		Must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.Status + string(body)
	}

	send(t, s.Addr, watchRequest)
	Eventually(t, "the stream is open", func() bool { return s.Metric("breakerd_streams") == 1 })
	Contains(t, reply(send(t, s.Addr, watchRequest)), "429", "--max-streams")
	Contains(t, reply(send(t, s.Addr, post+"X: "+strings.Repeat("x", 40_000)+"\r\n\r\n")), "431")
	status, detail := s.Try("POST", "/v1/reports", `{"client":"12345678","sequence":1,"breakers":[{"name":"a","failures":9000000000000000000}]}`)
	Contains(t, fmt.Sprint(status, detail), "rejected", "failures is 9000000000000000000")

	// The answer comes after the first mebibyte of a body that claims a gigabyte.
	huge := post + "Content-Length: 1000000000\r\n\r\n" + strings.Repeat(" ", 1<<20+1)
	for range 100 {
		Contains(t, reply(send(t, s.Addr, huge)), "413", "1048576")
	}
	if heap := s.Metric("go_memstats_heap_alloc_bytes"); heap < 0 || heap > 50<<20 {
		t.Errorf("after 100 MiB of refused bodies the heap is %v bytes", heap)
	}

	Must(t, slowHeaders.SetReadDeadline(time.Now().Add(WaitLimit)))
	_, err := io.ReadAll(slowHeaders)
	Must(t, err)
	Contains(t, reply(slowBody), "408")
}
