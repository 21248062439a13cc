package sqlbreaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

func TestMain(m *testing.M) { RunWithoutLeaks(m) }

func pgxConnector(t *testing.T, user, addr string) driver.Connector {
	// Stock pgx pings a connection that has been idle for a second.
	always := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })
	config, err := pgx.ParseConfig("postgres://" + user + "@" + addr + "/postgres?sslmode=disable")
	Must(t, err)
	return stdlib.GetConnector(*config, always)
}

// antique hides every optional interface of a driver's connections.
type antique struct{ driver.Connector }

func (a antique) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := a.Connector.Connect(ctx)
	return struct{ driver.Conn }{conn}, err
}

func TestWithPostgres(t *testing.T) {
	t.Parallel()
	server := StartPostgres(t)
	connector := pgxConnector(t, "test", server.Addr)
	open := func(t *testing.T, next driver.Connector, policy client.Policy) (*clienttest.Breaker, *sql.DB) {
		b := clienttest.NewBreaker(t, "db", client.WithPolicy(policy))
		db := sql.OpenDB(sqlbreaker.Wrap(b.Breaker, next))
		t.Cleanup(func() { Must(t, db.Close()) })
		return b, db
	}
	exec := func(db *sql.DB, query string) error {
		_, err := db.Exec(query)
		return err
	}

	t.Run("answers are not failures", func(t *testing.T) {
		b, db := open(t, connector, client.Policy{FailureCount: 1, MaxConcurrent: 1, CallTimeout: WaitLimit})
		Must(t, exec(db, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)"))
		ErrorContains(t, exec(db, "INSERT INTO orders VALUES (1)"), "23505")
		ErrorContains(t, exec(db, "SELEKT"), "42601")
		Equal(t, "no rows", db.QueryRow("SELECT id FROM orders WHERE false").Scan(new(int)), sql.ErrNoRows)
		Equal(t, "successes", b.Stats().Successes, 4)
	})

	t.Run("the application can add failures", func(t *testing.T) {
		b := clienttest.NewBreaker(t, "db")
		db := sql.OpenDB(sqlbreaker.Wrap(b.Breaker, connector, sqlbreaker.WithFailures(func(err error) bool { return strings.Contains(err.Error(), "42601") })))
		defer db.Close()
		ErrorContains(t, exec(db, "SELEKT"), "42601")
		Equal(t, "failures", b.Stats().Failures, 1)
	})

	t.Run("timeouts and lost connections are failures", func(t *testing.T) {
		b, db := open(t, connector, client.Policy{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := db.ExecContext(ctx, "SELECT pg_sleep(5)")
		Equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
		ErrorContains(t, exec(db, "SET statement_timeout = 100; SELECT pg_sleep(5)"), "57014")
		rows, err := db.Query("SELECT n = 50000 AND pg_terminate_backend(pg_backend_pid()) FROM generate_series(1, 100000) n")
		Must(t, err)
		defer rows.Close()
		for more := true; more; {
			more = rows.Next()
		}
		ErrorContains(t, rows.Err(), "57P01")
		Equal(t, "failures", b.Stats().Failures, 3)
	})

	t.Run("optional interfaces keep working", func(t *testing.T) {
		_, db := open(t, connector, client.Policy{CallTimeout: WaitLimit})
		statement, err := db.Prepare("SELECT cardinality($1::int[])::numeric(5, 2)")
		Must(t, err)
		defer statement.Close()
		rows, err := statement.Query([]int{1, 2})
		Must(t, err)
		defer rows.Close()
		columns, err := rows.ColumnTypes()
		Must(t, err)
		precision, scale, _ := columns[0].DecimalSize()
		Equal(t, "column", fmt.Sprint(columns[0].DatabaseTypeName(), precision, scale, rows.Next()), "NUMERIC5 2 true")

		tx, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
		Must(t, err)
		_, err = tx.Exec("CREATE TABLE never (id int)")
		ErrorContains(t, err, "read-only")
		Must(t, tx.Rollback())

		conn, err := db.Conn(t.Context())
		Must(t, err)
		defer conn.Close()
		Must(t, conn.Raw(func(wrapper any) error {
			return wrapper.(interface{ Unwrap() driver.Conn }).Unwrap().(*stdlib.Conn).Conn().Ping(t.Context())
		}))
	})

	for name, next := range map[string]driver.Connector{"pgx": connector, "an old driver": antique{connector}} {
		t.Run("a transaction on "+name+" finishes though the circuit opens", func(t *testing.T) {
			b, db := open(t, next, client.Policy{CallTimeout: WaitLimit})
			for _, finish := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
				b.Reset()
				tx, err := db.Begin()
				Must(t, err)
				b.ForceOpen()
				_, err = tx.Exec("SELECT $1::int", 1)
				Must(t, errors.Join(err, finish(tx)))
				_, err = db.Begin()
				Equal(t, "the next is refused", errors.Is(err, client.ErrRefused), true)
			}
		})
	}

	t.Run("a restart opens the circuit and closes it", func(t *testing.T) {
		b, db := open(t, connector, client.Policy{ConsecutiveFailures: 3, Cooldown: 100 * time.Millisecond, Backoff: client.Off, Ramp: client.Off})
		Must(t, db.Ping())
		server.Signal(syscall.SIGINT)
		server.Wait()
		Eventually(t, "queries are refused", func() bool { return errors.Is(exec(db, "SELECT 1"), client.ErrRefused) })
		server.Start()
		Eventually(t, "queries work", func() bool { return exec(db, "SELECT 1") == nil })
		Equal(t, "state", b.State(), client.Closed)
	})
}
