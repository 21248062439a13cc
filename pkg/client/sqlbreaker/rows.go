package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/breakerd/breakerd/pkg/client"
)

// rows holds a query's permit, since a connection can be lost after the first row.
// Where the driver lacks an optional method, it answers as database/sql would.
type rows struct {
	driver.Rows
	conn   *conn
	permit *client.Permit
}

func (c *conn) guardRows(ctx context.Context, query func(context.Context) (driver.Rows, error)) (result driver.Rows, err error) {
	permit, ctx, err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if result == nil {
			permit.Done(errPanicked)
		}
	}()
	raw, err := query(ctx)
	if err != nil {
		permit.Verdict(c.verdict(ctx, err))
		return nil, err
	}
	c.answered = true
	return &rows{Rows: raw, conn: c, permit: permit}, nil
}

func (r *rows) note(err error) error {
	// A bare io.EOF is the end of the rows; a wrapped one is a lost connection.
	if errors.Is(err, driver.ErrBadConn) { // too late for database/sql to try another
		r.permit.Verdict(err)
	} else if err != nil && err != io.EOF { //nolint:errorlint
		r.permit.Verdict(r.conn.verdict(r.permit.Context(), err))
	}
	return err
}

func (r *rows) Next(dest []driver.Value) error { return r.note(r.Rows.Next(dest)) }

func (r *rows) Close() error {
	defer r.permit.Done(nil)
	return r.note(r.Rows.Close())
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if sets, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return r.note(sets.NextResultSet())
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(index int) reflect.Type {
	if typed, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return typed.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(index int) string {
	if typed, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return typed.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *rows) ColumnTypeLength(index int) (length int64, known bool) {
	if typed, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return typed.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(index int) (nullable, known bool) {
	if typed, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return typed.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(index int) (precision, scale int64, known bool) {
	if typed, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return typed.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}
