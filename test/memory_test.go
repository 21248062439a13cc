package test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/api"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

// expectPeakUnderCap reads the most memory that the replica has ever held.
func expectPeakUnderCap(t *testing.T, s *replica, capMB int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprint("/proc/", s.PID(), "/status"))
	if err != nil {
		t.Skip("skipped: there is no /proc")
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, err = fmt.Sscan(rest, &kilobytes)
	Must(t, err)
	t.Logf("peak: %d MB", kilobytes/1000)
	if kilobytes > capMB*1000 {
		t.Errorf("the replica held %d MB; the cap is %d", kilobytes/1000, capMB)
	}
}

// largest repeats an item, with # as a counter, as often as the limit on a body allows.
func largest(start, item, end string) string {
	var body strings.Builder
	body.WriteString(start)
	for i := 0; body.Len() < api.DefaultMaxBody-len(item)-len(end)-20; i++ {
		body.WriteString(strings.ReplaceAll(item, "#", fmt.Sprint(i)))
	}
	return body.String() + end
}

// atOnce sends n copies of a request, each of which must get one of the statuses.
func atOnce(s *replica, n int, request, body string, statuses ...int) {
	method, path, _ := strings.Cut(request, " ")
	var senders sync.WaitGroup
	for range n {
		senders.Go(func() {
			// A sender that is turned away in mid-body may see its connection close before it reads why.
			status, detail := s.Try(method, path, body)
			if !slices.Contains(statuses, status) && (status != 0 || body == "") {
				s.T.Errorf("%s: got %d %.200s", request, status, detail)
			}
		})
	}
	senders.Wait()
}

func TestTheWorstBodiesAtOnceStayUnderTheMemoryCap(t *testing.T) {
	Costly(t)
	quick(t)
	const report = `{"client":"12345678","sequence":1,"breakers":[`
	longPolicy := largest(`{"cooldown":"`, "\\u0041", `"}`)
	for name, bodies := range map[string]map[string]string{
		"a report of empty entries": {"POST /v1/reports": largest(report, "{},", "{}]}")},
		"a report of many buckets":  {"POST /v1/reports": largest(report+`{"name":"dep","latency":{`, `"#":1,`, `"0":1}}]}`)},
		"every other route": {
			"POST /v1/breakers/dep/permits":    largest(`{"policy":{"cooldown":[`, "[],", "[]]}}"),
			"POST /v1/breakers/dep/outcomes":   largest(`{"outcome":"`, "A-", `"}`),
			"PUT /v1/breakers/dep/override":    largest(`{"state":"open","reason":"`, "\\u0041", `"}`),
			"DELETE /v1/breakers/dep/override": largest(`{"`, "AAAA", `":1}`),
			"POST /v1/breakers/dep/reset":      largest(`{`, `"#":{},`, `"actor":""}`),
			"POST /v1/overrides":               largest(`{"state":"open","reason":"r","match":"a","starts_at":"`, "1 ", `"}`),
			"POST /v1/import":                  largest(`{"breakerd_export":1,"breakers":[`, "{},", "{}]}"),
			"PUT /v1/breakers/dep/policy":      longPolicy,
			"PATCH /v1/breakers/dep/policy":    largest(`{"ramp":"-`, "0", `1s"}`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newReplica(t).start()
			for request, body := range bodies {
				n := size(16, 200)
				if len(bodies) == 1 {
					n = size(64, 200)
				}
				refusal := 400
				if strings.Contains(body, `"latency"`) { // one bad entry is rejected, in a receipt
					refusal = 200
				}
				atOnce(s, n, request, body, refusal, 503)
				// Alone it has its turn, and a reply that does not repeat it.
				method, path, _ := strings.Cut(request, " ")
				status, detail := s.Try(method, path, body)
				Equal(t, request, status, refusal)
				Equal(t, "the reply is long or lost", len(detail) > 2000 || strings.Contains(detail, "answered 400"), false)
			}
			expectPeakUnderCap(t, s, 150)
		})
	}
}

func TestManyListsAndScrapesAtOnceStayUnderTheMemoryCap(t *testing.T) {
	Costly(t)
	quick(t)
	store := StartRedis(t)
	s := newReplica(t, "--redis", store.URL()).start()
	s.Change("POST", "model/outcomes", `{"outcome":"success"}`)
	for first := 0; first < size(2000, 49_000); first += 1000 {
		Must(t, store.Eval(t.Context(), `for i = ARGV[1], ARGV[1] + 999 do
			redis.call('COPY', 'breakerd:default:b:model', 'breakerd:default:b:' .. ARGV[2] .. i)
			redis.call('ZADD', 'breakerd:default:index', 0, ARGV[2] .. i)
		end return 1`, nil, first, strings.Repeat("x", 190)).Err())
	}
	atOnce(s, size(24, 200), "GET /v1/breakers?order=worst&limit=5000", "", 200, 429)
	atOnce(s, size(24, 200), "GET /v1/breakers/missing", "", 404)
	atOnce(s, size(24, 200), "GET /metrics", "", 200, 503)
	expectPeakUnderCap(t, s, size(150, 400))
}

func TestSlowLargeBodiesHoldUpNoSmallRequest(t *testing.T) {
	quick(t)
	s := newReplica(t).start()
	var slow []io.Closer
	for range 4 {
		slow = append(slow, send(t, s.Addr, "POST /v1/reports HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048576\r\n\r\n"+strings.Repeat(" ", 5000)))
	}
	large := `{"outcome":"success"}` + strings.Repeat(" ", 5000)
	Eventually(t, "a large body is turned away", func() bool {
		status, detail := s.Try("POST", "/v1/breakers/dep/outcomes", large)
		return status == 503 && strings.Contains(detail, "too many large requests")
	})
	Equal(t, "times", s.Metric(`breakerd_limit_reached_total{limit="bodies-at-once"}`), 1)
	s.Force("dep", "open", "1h")
	for _, conn := range slow {
		Must(t, conn.Close())
	}
	s.Change("POST", "dep/outcomes", large)
}

func TestALimitThatIsReachedIsCountedAndLoggedOnce(t *testing.T) {
	quick(t)
	s := newReplica(t, "--max-breakers", "1", "--max-members", "2", "--max-streams", "1", "--max-body", "1000").start()
	times := func(limit string) float64 { return s.Metric(`breakerd_limit_reached_total{limit="` + limit + `"}`) }
	s.Change("POST", "dep/outcomes", `{"outcome":"success","instance":"a"}`)
	send(t, s.Addr, watchRequest)
	Eventually(t, "the stream is open", func() bool { return s.Metric("breakerd_streams") == 1 })
	limits := []string{"max-breakers", "max-members", "max-streams", "max-body"}
	for _, limit := range limits {
		Equal(t, limit, times(limit), 0)
	}

	s.Try("POST", "/v1/breakers/second/permits", "")
	Do[wire.Receipt](s.Service, "POST", "/v1/reports", `{"client":"12345678","sequence":1,"breakers":[{"name":"third"}]}`)
	for _, instance := range []string{"a", "b", "c"} {
		s.Change("POST", "dep/outcomes", `{"outcome":"success","instance":"`+instance+`"}`)
	}
	for range 2 {
		s.Try("GET", "/v1/watch", "")
		s.Try("POST", "/v1/breakers/dep/permits", strings.Repeat(" ", 1001))
	}
	for _, limit := range limits {
		Eventually(t, limit+" is counted and logged", func() bool { return times(limit) >= 2 && strings.Contains(s.String(), "limit="+limit) })
		Equal(t, "lines about "+limit, strings.Count(s.String(), "limit="+limit), 1)
	}
	Contains(t, s.String(), "second was not created")
}
