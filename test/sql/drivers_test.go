package sqlbreaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/lib/pq"

	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

// target is a driver and its server, with the statements that differ between servers.
type target struct {
	server  *Database
	connect func(t *testing.T, user string) driver.Connector
	// lock locks the table stock in a transaction. blocked then fails soon, with lockKind.
	lock, blocked, lockKind string
	// failures maps a statement to the kind of its failure.
	failures map[string]string
	// oneArgument takes one argument.
	oneArgument string
	// badLogin is in the error for a user who may not log in.
	badLogin string
}

func TestOnPostgres(t *testing.T) {
	t.Parallel()
	postgres := target{
		server: StartPostgres(t), oneArgument: "SELECT $1::int", badLogin: "28000",
		lock: "LOCK TABLE stock", blocked: "SET LOCAL lock_timeout = 1; UPDATE stock SET n = 2", lockKind: "sql_55p03",
		failures: map[string]string{
			"SET LOCAL statement_timeout = 1; SELECT pg_sleep(30)": "sql_57014",
			"SET TRANSACTION READ ONLY; UPDATE stock SET n = 2":    "sql_25006",
		},
	}
	postgres.connect = func(t *testing.T, user string) driver.Connector { return pgxConnector(t, user, postgres.server.Addr) }
	t.Run("pgx", func(t *testing.T) {
		postgres.run(t)
		t.Run("a ping before reuse", postgres.pingBeforeReuse)
		t.Run("a bad login after a dead address", func(t *testing.T) {
			twoHosts := postgres
			twoHosts.connect = func(t *testing.T, user string) driver.Connector {
				return pgxConnector(t, user, FreeAddr(t)+","+postgres.server.Addr)
			}
			twoHosts.logInBadly(t)
		})
	})
	postgres.connect = func(t *testing.T, user string) driver.Connector {
		connector, err := pq.NewConnector("postgres://" + user + "@" + postgres.server.Addr + "/postgres?sslmode=disable")
		Must(t, err)
		return connector
	}
	t.Run("pq", postgres.run)
}

func TestOnMariaDB(t *testing.T) {
	t.Parallel()
	maria := target{
		server: StartMariaDB(t), oneArgument: "SELECT ?", badLogin: "1045",
		lock: "UPDATE stock SET n = 3", blocked: "SET STATEMENT innodb_lock_wait_timeout = 0 FOR UPDATE stock SET n = 2", lockKind: "sql_1205",
		failures: map[string]string{
			"SET STATEMENT max_statement_time = 0.200 FOR SELECT count(*) FROM seq_1_to_10000000000 WHERE seq % 7 = 9": "sql_1969",
			"SET max_heap_table_size = 16384; CREATE TEMPORARY TABLE tiny ENGINE=MEMORY SELECT * FROM seq_1_to_100000": "sql_1114",
			// Only MySQL gives this number of itself.
			"SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 3024": "sql_3024",
		},
	}
	maria.connect = func(t *testing.T, user string) driver.Connector {
		config, err := mysql.ParseDSN(user + "@tcp(" + maria.server.Addr + ")/test?multiStatements=true")
		Must(t, err)
		config.Logger = &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		Must(t, err)
		return connector
	}
	maria.run(t)
}

// guarded is a pool behind a breaker.
type guarded struct {
	*sql.DB
	client  *client.Client
	breaker *client.Breaker
}

func (d target) guard(t *testing.T, user string, c *client.Client, b *client.Breaker) *guarded {
	g := &guarded{DB: sql.OpenDB(sqlbreaker.Wrap(b, d.connect(t, user))), client: c, breaker: b}
	t.Cleanup(func() { _ = g.Close() }) // a connection may be broken
	return g
}

// open returns a pool whose client has no service.
func (d target) open(t *testing.T, user string, policy client.Policy) *guarded {
	c := clienttest.NewClient(t)
	b, err := c.Breaker("dep", client.WithPolicy(policy))
	Must(t, err)
	return d.guard(t, user, c.Client, b)
}

// operated is a pool whose breaker the test changes through a service. Each change waits until the client has it.
type operated struct {
	*guarded
	service  testfleet.Service
	instance *testfleet.Instance
}

func (d target) openWithService(t *testing.T, policy client.Policy) *operated {
	service := testfleet.Start(t, server.Options{}).Service
	instance := testfleet.Join(1, policy, service)[0]
	return &operated{d.guard(t, "test", instance.Client, instance.Breaker), service, instance}
}

func (g *operated) forceOpen() {
	g.service.Force("dep", "open", "1h")
	g.instance.AwaitState(client.Open)
}

func (g *operated) halfOpen() {
	g.forceOpen()
	g.service.Change("DELETE", "dep/override", "")
	g.instance.AwaitState(client.HalfOpen)
}

// reset goes by way of open, so that the client's state shows when it has caught up.
func (g *operated) reset() {
	g.halfOpen()
	g.service.Change("POST", "dep/reset", "")
	g.instance.AwaitState(client.Closed)
}

// limitCalls sets a short call_timeout, once the steps that must not miss it are done.
func (g *operated) limitCalls() {
	g.service.Change("PATCH", "dep/policy", `{"call_timeout":"100ms"}`)
	g.reset()
}

func (g *guarded) stats() client.Stats { return g.client.Stats()[0] }

func (g *guarded) kinds() string { return fmt.Sprint(g.stats().FailureKinds) }

func (g *guarded) exec(query string, args ...any) error {
	_, err := g.Exec(query, args...)
	return err
}

// transact runs one statement between a begin and a rollback.
func (g *guarded) transact(query string) error {
	tx, err := g.Begin()
	if err != nil {
		return err
	}
	_, err = tx.Exec(query)
	return errors.Join(err, tx.Rollback())
}

func (d target) run(t *testing.T) {
	admin := d.open(t, "test", client.Policy{})
	for _, query := range []string{"DROP TABLE IF EXISTS stock", "CREATE TABLE stock (n int PRIMARY KEY)", "INSERT INTO stock VALUES (1)"} {
		Must(t, admin.exec(query))
	}
	t.Run("codes", d.codes)
	t.Run("a bad login", d.logInBadly)
	t.Run("the caller's mistakes", d.mistakes)
	t.Run("a locked table", d.lockedTable)
	t.Run("a locked table in adaptive mode", d.lockedTableAdaptive)
	t.Run("a frozen server", d.frozen)
}

func (d target) codes(t *testing.T) {
	for query, kind := range d.failures {
		g := d.open(t, "test", client.Policy{})
		ErrorContains(t, g.transact(query))
		Equal(t, query, g.kinds(), "map["+kind+":1]")
		Equal(t, "successes", g.stats().Successes, 0)
	}
	g := d.open(t, "test", client.Policy{})
	ErrorContains(t, g.exec("INSERT INTO stock VALUES (1)"), "uplicate")
	Equal(t, "successes after a constraint violation", g.stats().Successes, 1)
}

func (d target) logInBadly(t *testing.T) {
	stranger := d.open(t, "stranger", client.Policy{})
	ErrorContains(t, stranger.Ping(), "stranger", d.badLogin)
	s := stranger.stats()
	Equal(t, "successes and failures of a bad login", s.Successes+s.Failures, 0)
}

func (d target) mistakes(t *testing.T) {
	g := d.open(t, "test", client.Policy{})
	ErrorContains(t, g.exec(d.oneArgument, 1, 2))
	ErrorContains(t, g.exec(d.oneArgument, struct{ C chan int }{}))
	Equal(t, "successes", g.stats().Successes, 0)
	ErrorContains(t, g.exec("SELECT 1\x00, 2"))
	tx, err := g.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	Must(t, err)
	_, err = tx.Exec("UPDATE stock SET n = 2")
	ErrorContains(t, err)
	Must(t, tx.Rollback())
	Equal(t, "failures", g.kinds(), "map[]")
}

func (d target) lockTable(t *testing.T) (unlock func()) {
	holder, err := d.open(t, "test", client.Policy{}).Begin()
	Must(t, err)
	_, err = holder.Exec(d.lock)
	Must(t, err)
	unlock = func() { _ = holder.Rollback() }
	t.Cleanup(unlock)
	return unlock
}

func (d target) lockedTable(t *testing.T) {
	unlock := d.lockTable(t)
	g := d.openWithService(t, client.Policy{Cooldown: time.Hour, Ramp: client.Off})
	for _, attempt := range []func() error{
		func() error { return g.transact(d.blocked) },
		func() error { return errors.Join(g.Ping(), g.exec(d.blocked)) },
	} {
		g.reset()
		ErrorContains(t, attempt())
		g.halfOpen()
		ErrorContains(t, attempt())
		g.instance.AwaitState(client.Open)
	}
	Equal(t, "failures", g.kinds(), "map["+d.lockKind+":4]")
	Equal(t, "successes", g.stats().Successes, 0)

	unlock()
	g.halfOpen()
	Must(t, g.transact("UPDATE stock SET n = 2"))
	g.instance.AwaitState(client.Closed)
}

func (d target) lockedTableAdaptive(t *testing.T) {
	unlock := d.lockTable(t)
	g := d.open(t, "test", client.Policy{Adaptive: true})
	Eventually(t, "transactions are refused", func() bool { return errors.Is(g.transact(d.blocked), client.ErrRefused) })
	if failures := g.stats().Failures; failures > 20 {
		t.Fatalf("the share was cut only after %d failures", failures)
	}
	Equal(t, "successes", g.stats().Successes, 0)
	unlock()
	Eventually(t, "the share climbs", func() bool { return g.transact("UPDATE stock SET n = 2") == nil && g.breaker.State() != client.Open })
}

// whileFrozen runs work against a frozen server, and expects a timeout to be counted whether or not it returns.
func (d target) whileFrozen(t *testing.T, g *operated, work func()) {
	thaw, returned := d.server.Freeze(t), make(chan struct{})
	go func() {
		defer close(returned)
		work()
	}()
	Eventually(t, "a timeout is counted", func() bool { return g.stats().FailureKinds["timeout"] > 0 })
	thaw()
	<-returned
}

func (d target) frozen(t *testing.T) {
	begin := func() (*operated, *sql.Tx) {
		g := d.openWithService(t, client.Policy{})
		tx, err := g.Begin()
		Must(t, err)
		return g, tx
	}
	g, tx := begin()
	g.limitCalls()
	d.whileFrozen(t, g, func() { _ = tx.Commit() })
	Equal(t, "failures of a commit", g.kinds(), "map[timeout:1]")

	g = d.openWithService(t, client.Policy{})
	conn, err := g.Conn(t.Context())
	Must(t, err)
	g.limitCalls()
	d.whileFrozen(t, g, func() { _ = conn.QueryRowContext(t.Context(), "SELECT 1").Scan(new(int)) })
	Equal(t, "failures of a query", g.kinds(), "map[timeout:1]")
	_ = conn.Close()

	g, tx = begin()
	d.whileFrozen(t, g, func() {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, _ = tx.ExecContext(ctx, "SELECT 1")
	})
	Equal(t, "failures at the caller's own deadline", g.kinds(), "map[timeout:1]")
	_ = tx.Rollback()
}

func (d target) pingBeforeReuse(t *testing.T) {
	g := d.openWithService(t, client.Policy{})
	Must(t, g.exec("SELECT 1"))
	d.server.Freeze(t)
	ctx, cancel := context.WithTimeout(t.Context(), WaitLimit)
	defer cancel()
	g.forceOpen()
	_, err := g.ExecContext(ctx, "SELECT 1")
	ErrorContains(t, err, "forced_open")
	Equal(t, "idle connections", g.Stats().Idle, 1)

	g.limitCalls()
	_, err = g.ExecContext(ctx, "SELECT 1")
	ErrorContains(t, err)
	Must(t, ctx.Err())
	Equal(t, "failures, of the ping and of a new connection", g.stats().Failures, 2)
}
