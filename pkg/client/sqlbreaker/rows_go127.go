//go:build go1.27

package sqlbreaker

import "database/sql/driver"

// withColumnScanner keeps a driver's own way of scanning, which takes types that database/sql does not.
func withColumnScanner(r *rows) driver.Rows {
	if scanner, ok := r.Rows.(driver.RowsColumnScanner); ok {
		return scanningRows{r, scanner}
	}
	return r
}

type scanningRows struct {
	*rows
	scanner driver.RowsColumnScanner
}

func (r scanningRows) NextRow() error {
	r.reply.Waiting()
	return r.received(r.scanner.NextRow())
}

func (r scanningRows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	return r.scanner.ScanColumn(ctx, index, dest)
}
