//go:build go1.27

package sqlbreaker_test

import (
	"database/sql"
	"fmt"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

func TestADriversColumnScannerIsNotHidden(t *testing.T) {
	b := clienttest.NewBreaker(t, "db")
	db := sql.OpenDB(sqlbreaker.Wrap(b.Breaker, pgxConnector(t, "test", StartPostgres(t).Addr)))
	defer db.Close()
	var ids []int64
	Must(t, db.QueryRow("SELECT ARRAY[1, 2]::bigint[]").Scan(&ids))
	Equal(t, "ids", fmt.Sprint(ids), "[1 2]")
	Equal(t, "successes", b.Stats().Successes, 1)
}
