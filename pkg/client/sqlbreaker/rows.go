package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// rows holds a query's step, since a connection can be lost after the first row.
// Where the driver lacks an optional method, it answers as database/sql would.
type rows struct {
	driver.Rows
	conn  *conn
	step  *step
	reply adapter.Reply
}

func (c *conn) guardRows(ctx context.Context, query string, run func(context.Context) (driver.Rows, error)) (result driver.Rows, err error) {
	s, err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if result == nil {
			s.release()
		}
	}()
	raw, err := afterReset(s.ctx, c, run)
	if err != nil {
		c.finish(s, c.outcome(s.ctx, query, err), err)
		return nil, err
	}
	s.stopExpiry()
	s.handedOn = true
	c.note(client.Success)
	return withColumnScanner(&rows{Rows: raw, conn: c, step: s, reply: s.call.Replying(true)}), nil
}

// received ends a wait for the driver, and returns its error.
func (r *rows) received(err error) error {
	// A bare io.EOF is the end of the rows; a wrapped one is a lost connection.
	if err != nil && err != io.EOF && r.conn.hasFailed(r.step.ctx, err) { //nolint:errorlint
		r.conn.note(client.Failure)
		r.reply.Broke(err, kindOf(err))
	}
	r.reply.Received()
	return err
}

func (r *rows) Next(dest []driver.Value) error {
	r.reply.Waiting()
	return r.received(r.Rows.Next(dest))
}

func (r *rows) Close() error {
	defer r.step.release()
	defer r.reply.End()
	r.reply.Waiting() // drivers read the rows that are left
	return r.received(r.Rows.Close())
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if sets, ok := r.Rows.(driver.RowsNextResultSet); ok {
		r.reply.Waiting()
		return r.received(sets.NextResultSet())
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
