package client_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// pacedServer reads a request's body a part at a time, and then answers.
type pacedServer struct {
	pause  time.Duration
	parts  int
	status int
}

func (s pacedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	for range s.parts {
		_, _ = r.Body.Read(make([]byte, 1024))
		time.Sleep(s.pause)
	}
	return &http.Response{StatusCode: s.status, Body: http.NoBody}, r.Body.Close()
}

type slowSource struct{}

func (slowSource) Read(p []byte) (int, error) {
	time.Sleep(time.Minute)
	return len(p), nil
}

func TestALongUploadIsStuckOnlyIfTheDependencyStopsTakingIt(t *testing.T) {
	long := make([]byte, 2<<20)
	inMemory, slowCaller := func() io.Reader { return bytes.NewReader(long) }, func() io.Reader { return slowSource{} }
	steady := pacedServer{100 * time.Millisecond, 600, 200}
	for name, c := range map[string]struct {
		server pacedServer
		body   func() io.Reader
		policy client.Policy
		want   string
	}{
		"it keeps moving":         {steady, inMemory, client.Policy{}, "closed meanwhile; 12 succeeded, 0 failed"},
		"it waits for its caller": {pacedServer{0, 1, 200}, slowCaller, client.Policy{}, "closed meanwhile; 12 succeeded, 0 failed"},
		"it fails at its end":     {pacedServer{steady.pause, steady.parts, 503}, inMemory, client.Policy{}, "closed meanwhile; 0 succeeded, 12 failed"},
		"it stalls":               {pacedServer{time.Minute, 1, 200}, inMemory, client.Policy{}, "open meanwhile; 12 succeeded, 0 failed"},
		"it passes hang_after":    {steady, inMemory, client.Policy{HangAfter: 10 * time.Second}, "open meanwhile; 0 succeeded, 12 failed"},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := clienttest.NewBreaker(t, "dep", client.WithPolicy(c.policy))
			hc := http.Client{Transport: client.Transport(b.Breaker, c.server)}
			var uploads sync.WaitGroup
			for range 12 {
				uploads.Go(func() {
					response, err := hc.Post("http://dep.example", "", c.body())
					if err != nil {
						t.Error(err)
						return
					}
					_ = response.Body.Close()
				})
			}
			time.Sleep(11 * time.Second)
			meanwhile := b.State()
			uploads.Wait()
			Equal(t, name, fmt.Sprintf("%s meanwhile; %d succeeded, %d failed", meanwhile, b.Stats().Successes, b.Stats().Failures), c.want)
		})
	}
}
