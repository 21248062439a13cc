package sqlbreaker_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// pgxpool does not go through database/sql, so each piece of work is one call.
func Example_pgxpool() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	b, _ := c.Breaker("postgres:orders", client.WithClassifier(func(err error) client.Outcome {
		answer, ok := errors.AsType[*pgconn.PgError](err)
		if errors.Is(err, pgx.ErrNoRows) || ok && (answer.Code[:2] == "22" || answer.Code[:2] == "23") {
			return client.Success // bad data, or a constraint
		}
		return client.Failure
	}))
	pool, _ := pgxpool.New(context.Background(), "postgres://127.0.0.1/orders")
	defer pool.Close()

	c.ForceOpen("postgres:orders")
	err := b.Do(context.Background(), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "DELETE FROM carts")
			return err
		})
	})
	fmt.Println(errors.Is(err, client.ErrRefused))
	// Output: true
}
