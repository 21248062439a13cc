package bench

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// startWorkerPool starts an HTTP server with ten workers that take 50 ms a request, of which three are left while
// it is overloaded. Its queue has no bound, and it goes on working for callers that have left.
func startWorkerPool(b *testing.B, overloaded *atomic.Bool) func(context.Context) error {
	const workers, survivors, work = 10, 3, 50 * time.Millisecond
	queue := make(chan chan struct{}, 1<<16)
	for i := range workers {
		go func() {
			for b.Context().Err() == nil {
				if i >= survivors && overloaded.Load() {
					time.Sleep(work)
					continue
				}
				select {
				case done := <-queue:
					time.Sleep(work)
					close(done)
				case <-time.After(work):
				}
			}
		}()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		done := make(chan struct{})
		queue <- done
		select {
		case <-done:
		case <-r.Context().Done():
		}
	}))
	b.Cleanup(server.Close)
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	b.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, "GET", server.URL, nil)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}
}

// startHotRow starts a PostgreSQL on which a statement takes 100 ms. While it is overloaded they all need one lock.
func startHotRow(b *testing.B, overloaded *atomic.Bool) func(context.Context) error {
	db, err := sql.Open("pgx", "postgres://test@"+StartPostgres(b).Addr+"/postgres?sslmode=disable")
	Must(b, err)
	db.SetMaxOpenConns(80)
	db.SetMaxIdleConns(80)
	b.Cleanup(func() { Must(b, db.Close()) })
	var rows atomic.Int64
	return func(ctx context.Context) error {
		row := rows.Add(1)
		if overloaded.Load() {
			row = 0
		}
		_, err := db.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1::bigint), pg_sleep(0.1)", row)
		return err
	}
}
