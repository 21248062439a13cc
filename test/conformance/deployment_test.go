package conformance

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestTokensTLSAndTheConfigFile(t *testing.T) {
	t.Parallel()
	const secret, wrongSecret = "the-clients-secret-0123456789", "a-wrong-secret-0123456789"
	config := filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(config, []byte(`
policies: {"*": {max_concurrent: 5}, "narrow:*": {max_concurrent: 1}}
tokens: [{name: fleet, role: client, token: `+secret+`}]`), 0o600))
	cert, key := Certificate(t)
	s := newReplica(t, bin, StartRedis(t), "--config", config, "--tls-cert", cert, "--tls-key", key)
	pem, err := os.ReadFile(cert)
	Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	s.HTTP.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	s.URL, s.Token = strings.Replace(s.URL, "http:", "https:", 1), secret
	s.start()

	f := connectFleet(t, s.URL, "BREAKERD_TOKEN="+secret, "WORKER_CA_FILE="+cert)
	f.trip(s, "dep")
	f.create("narrow:db", policy{"max_concurrent": 9})
	for _, w := range f {
		w.hold("narrow:db")
		w.refuses("narrow:db", "bulkhead")
	}

	for complaint, env := range map[string][]string{
		"token":       {"BREAKERD_TOKEN=" + wrongSecret, "WORKER_CA_FILE=" + cert},
		"certificate": {"BREAKERD_TOKEN=" + secret},
	} {
		strangers := startFleet(t, s.URL, env...)
		strangers.awaitStatus("complains of the "+complaint, func(r reply) bool { return !r.Connected && strings.Contains(r.Error, complaint) })
		strangers.create("dep", policy{})
		for _, w := range strangers {
			w.makes("dep", "success", 1)
			said := w.status().Error
			w.exit()
			Equal(t, w.name+" gives away its token", strings.Contains(said+w.log.String(), "secret-0123456789"), false)
		}
	}
}

func TestADisabledClientPassesEveryCall(t *testing.T) {
	t.Parallel()
	url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a disabled client made a request") })
	f := startFleet(t, url, "BREAKERD_DISABLED=true")
	f.create("dep", policy{"min_calls": 1, "max_concurrent": 1})
	for _, w := range f {
		w.hold("dep")
		w.makes("dep", "failure", 10)
		w.finish("dep", "failure")
		w.flush()
		w.exit()
	}
}

func TestARedirectIsNamed(t *testing.T) {
	t.Parallel()
	s := startService(t)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.URL+r.URL.Path, http.StatusMovedPermanently)
	})
	startFleet(t, url).awaitStatus("names the redirect", func(r reply) bool { return !r.Connected && strings.Contains(r.Error, s.URL) })
}

// laterSnapshot is what a later release might send.
const laterSnapshot = `: a comment

event: weather
data: {"fine": true}

event: snapshot
data: {"now_ms": 1798260000000, "protocol": 7, "new": [1], "views": [
data: {"name": "unknown", "version": 1, "state": "melting"},
data: {"name": "out-of-range", "version": 1, "state": "open", "left_ms": -1},
data: {"name": "good", "version": 1, "state": "open", "left_ms": 3600000, "new": {}, "policy": {"stuck_after_ms": 10000, "new": "1s"}}]}

`

func TestALaterServiceCostsOnlyWhatCannotBeRead(t *testing.T) {
	t.Parallel()
	f := connectFleet(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/watch" {
			fmt.Fprint(w, `{"now_ms": 1798260000000, "protocol": 7, "pace_ms": 100, "new": true}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for frame := laterSnapshot; ; frame = "event: heartbeat\ndata: {\"now_ms\": 1798260000000}\n\n" {
			fmt.Fprint(w, frame)
			_ = http.NewResponseController(w).Flush() // the context ends if the worker has gone
			select {
			case <-r.Context().Done():
				return
			case <-time.After(time.Second):
			}
		}
	}))
	f.join("good", policy{})
	f.awaitState("good", state.Open)
	for _, name := range []string{"unknown", "out-of-range"} {
		f.join(name, policy{"min_calls": 4})
		for _, w := range f {
			w.makes(name, "success", 2)
			w.makes(name, "failure", 2)
			w.awaitRefusal(name, "ignored", "local_open")
		}
	}
}
