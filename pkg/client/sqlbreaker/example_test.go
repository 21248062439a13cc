package sqlbreaker_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

func ExampleWrap() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	b, _ := c.Breaker("postgres:orders")

	connector := &database{} // any driver's connector, such as pgx's stdlib.GetConnector(config)
	db := sql.OpenDB(sqlbreaker.Wrap(b, connector))
	defer db.Close()

	c.ForceOpen("postgres:orders")
	_, err := db.ExecContext(context.Background(), "DELETE FROM carts")
	fmt.Println(errors.Is(err, client.ErrRefused))
	// Output: true
}
