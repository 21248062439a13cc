package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

const sampleStream = ": comment\r\n\r\nevent: invented\ndata: ???\n\n" +
	"event:snapshot\r\ndata: {\"now_ms\":1,\r\ndata: \"views\":[]}\r\n\r\n" +
	"event: view\ndata: {\"name\":\"a\",\"version\":2,\"state\":\"open\",\"live\":{\"probes\":2}}\n\n" +
	"event: heartbeat\ndata: {\"now_ms\":3}\n\n"

func reencode(stream string) (string, error) {
	var out bytes.Buffer
	err := ReadStream(strings.NewReader(stream), func(f Frame) { out.Write(f.Encode()) })
	return out.String(), err
}

func TestStreamSkipsCommentsUnknownEventsAndAnUnfinishedOne(t *testing.T) {
	got, err := reencode(sampleStream + "event: view\ndata: {\"name\":\"cut\"}\n")
	Equal(t, "ended by EOF", errors.Is(err, io.EOF), true)
	Equal(t, "events", strings.Count(got, "event: "), 3)
	Contains(t, got, `{"now_ms":1,"views":[]}`, `"live":{"probes":2}`, `{"now_ms":3}`)
}

func FuzzStreamSurvivesARoundTrip(f *testing.F) {
	f.Add(sampleStream)
	f.Add("event: view\ndata: null\n\n")
	f.Add("event: view\ndata: {name:\xff,state:open}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		once, _ := reencode(stream)
		twice, err := reencode(once)
		Equal(t, "ended by EOF", errors.Is(err, io.EOF), true)
		Equal(t, "stream", twice, once)
	})
}

func FuzzAcceptedReportsAreSafeForTheScripts(f *testing.F) {
	f.Add(`{"client":"abcdefgh","sequence":1,"breakers":[{"name":"a","failures":2,"failure_run":1,"slow":1,"latency":{"3":1}}]}`)
	f.Add(`{"client":"abcdefgh","sequence":1,"breakers":[{"name":"a","lease":"abcdefgh","generation":"abcdefgh1","successes":1}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var report Report
		if json.Unmarshal([]byte(text), &report) != nil || report.Check() != nil {
			return
		}
		for _, e := range report.Entries {
			if CheckEntry(&e) != nil {
				continue
			}
			if min(e.Running, e.Stuck, e.JustStarted, e.Started, e.Successes, e.Failures, e.Slow, e.Ignored, e.Refused, e.Late.Failures, e.Run, e.RetryAfter) < 0 ||
				e.Slow > 2*MaxCount || strings.ContainsAny(report.Client+e.Name+e.Permit+e.Generation, "|,; ") {
				t.Fatalf("accepted %+v", e)
			}
		}
	})
}
