package client_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

type labelled string

func (l labelled) Error() string       { return "labelled" }
func (l labelled) FailureKind() string { return string(l) }

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestEachFailureHasAKind(t *testing.T) {
	for want, fn := range map[string]func(context.Context) error{
		"other":   fail,
		"dns":     returning(&net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}}),
		"quota":   returning(fmt.Errorf("charging: %w", labelled("quota"))),
		"timeout": returning(context.DeadlineExceeded),
		"hang":    func(ctx context.Context) error { time.Sleep(time.Minute); return ctx.Err() },
		"panic":   func(context.Context) error { panic("mine") },
	} {
		onFakeClock(t, client.Policy{HangAfter: time.Second}, func(t *testing.T, b *clienttest.Breaker) {
			func() {
				defer func() { _ = recover() }()
				_ = b.Do(t.Context(), fn)
			}()
			Equal(t, "kinds", kinds(b), "map["+want+":1]")
		})
	}
}

func TestTransportNamesItsFailures(t *testing.T) {
	plain, secure := dependency(t), httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	b := clienttest.NewBreaker(t, "dep")
	hc := &http.Client{Transport: client.Transport(b.Breaker, plain.Client().Transport)}
	for _, url := range []string{plain.URL + "/503", "http://" + FreeAddr(t), secure.URL, strings.Replace(plain.URL, "http", "https", 1)} {
		_, _ = get(hc, url)
	}
	Equal(t, "kinds", kinds(b), "map[connect:1 http_503:1 tls:2]")
}

func TestKindsAreBoundedAndNeverHoldText(t *testing.T) {
	b := clienttest.NewBreaker(t, "dep")
	b.ForceClosed()
	_ = b.Do(t.Context(), returning(labelled("password is hunter2")))
	Equal(t, "kinds", kinds(b), "map[other:1]")
	for i := range 100 {
		_ = b.Do(t.Context(), returning(labelled(fmt.Sprint("kind", i))))
	}
	counts := b.Stats().FailureKinds
	Equal(t, "kinds", len(counts), 17)
	Equal(t, "other", counts["other"], 85)
}
