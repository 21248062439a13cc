package sqlbreaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

type transaction struct{}

func (transaction) Commit() error   { return nil }
func (transaction) Rollback() error { return nil }

func (*session) Begin() (driver.Tx, error) { return transaction{}, nil }

// endlessRows has a row whenever it is asked, or blocks while stalled is open.
type endlessRows struct{ stalled <-chan struct{} }

func (endlessRows) Columns() []string { return nil }
func (endlessRows) Close() error      { return nil }

func (r endlessRows) Next([]driver.Value) error {
	if r.stalled != nil {
		<-r.stalled
	}
	return nil
}

func (*session) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	var rows endlessRows
	if query == "stall" {
		stalled := make(chan struct{})
		time.AfterFunc(time.Hour, func() { close(stalled) })
		rows.stalled = stalled
	}
	return rows, nil
}

func TestATransactionKeepsItsProbeForItsFirstStatementButNotWhileItIdles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, b, push := openOffline(t, &database{})
		push(state.View{Name: "db", Version: 1, State: state.HalfOpen})
		idle, err := db.Begin()
		Must(t, err)
		_, err = db.Begin()
		ErrorContains(t, err, "half_open")
		time.Sleep(time.Second)
		empty, err := db.Begin()
		Must(t, err)
		Must(t, errors.Join(empty.Commit(), idle.Rollback()))
		Equal(t, "state after transactions that did nothing", b.State(), client.HalfOpen)

		tx, err := db.Begin()
		Must(t, err)
		_, err = tx.Exec("x", 1)
		Must(t, errors.Join(err, tx.Commit()))
		Equal(t, "state", b.State(), client.Closed)
	})
}

func onFakeDatabase(t *testing.T, policy client.Policy, test func(*testing.T, *sql.DB, *clienttest.Breaker)) {
	synctest.Test(t, func(t *testing.T) {
		b := clienttest.NewBreaker(t, "db", client.WithPolicy(policy))
		db := sql.OpenDB(sqlbreaker.Wrap(b.Breaker, &database{}))
		defer db.Close()
		test(t, db, b)
	})
}

func TestAStatementThatMustRunIsNotCountedAsRefused(t *testing.T) {
	onFakeDatabase(t, client.Policy{}, func(t *testing.T, db *sql.DB, b *clienttest.Breaker) {
		tx, err := db.Begin()
		Must(t, err)
		b.ForceOpen()
		_, err = tx.Exec("x")
		Must(t, errors.Join(err, tx.Commit()))
		Equal(t, "refusals", b.Stats().Refusals[client.ReasonForcedOpen], 0)
	})
}

func TestUnderARateLimitEachStatementTakesOnePermitAndATransactionIsNeverRefused(t *testing.T) {
	onFakeDatabase(t, client.Policy{RateLimit: "4/s"}, func(t *testing.T, db *sql.DB, _ *clienttest.Breaker) {
		admitted := func() (statements int) {
			for range 10 {
				if _, err := db.Exec("of several steps", 1); err == nil {
					statements++
				}
			}
			return statements
		}
		Equal(t, "statements in a second", admitted(), 4)
		time.Sleep(time.Second)
		tx, err := db.Begin()
		Must(t, err)
		for range 5 {
			_, err = tx.Exec("of several steps", 1)
			Must(t, err)
		}
		Must(t, tx.Commit())
		time.Sleep(time.Second)
		Equal(t, "statements in the second that pays for the two too many", admitted(), 2)
	})
}

func TestRowsFailAtTheDeadlineOnlyIfTheDatabaseIsTheSlowOne(t *testing.T) {
	onFakeDatabase(t, client.Policy{HangAfter: 10 * time.Second}, func(t *testing.T, db *sql.DB, b *clienttest.Breaker) {
		rows, err := db.Query("x")
		Must(t, err)
		rows.Next()
		time.Sleep(time.Minute)
		Must(t, rows.Close())
		Equal(t, "successes of a slow reader", b.Stats().Successes, 1)
	})
	onFakeDatabase(t, client.Policy{}, func(t *testing.T, _ *sql.DB, b *clienttest.Breaker) {
		ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
		defer cancel()
		// Past database/sql, which would wait on a mutex at the deadline, and so stop the fake clock.
		conn, err := sqlbreaker.Wrap(b.Breaker, &database{}).Connect(ctx)
		Must(t, err)
		stalled, err := conn.(driver.QueryerContext).QueryContext(ctx, "stall", nil)
		Must(t, err)
		time.AfterFunc(9*time.Second+time.Millisecond, func() { Equal(t, "failures at the deadline", fmt.Sprint(b.Stats().FailureKinds), "map[timeout:1]") })
		Must(t, errors.Join(stalled.Next(nil), stalled.Close()))
		Equal(t, "successes", b.Stats().Successes, 0)
	})
}
