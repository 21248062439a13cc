package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/breakerd/breakerd/pkg/client"
)

type stmt struct {
	driver.Stmt
	conn  *conn
	query string
}

// columnConverter is driver.ColumnConverter, under a name that differs from its method's.
type columnConverter interface {
	ColumnConverter(index int) driver.ValueConverter
}

func wrapStmt(c *conn, raw driver.Stmt, query string) driver.Stmt {
	s := &stmt{Stmt: raw, conn: c, query: query}
	if converter, ok := raw.(columnConverter); ok {
		return struct {
			*stmt
			columnConverter
		}{s, converter}
	}
	return s
}

func (s *stmt) Close() error {
	return s.conn.upkeep(context.Background(), func(context.Context) error { return s.Stmt.Close() })
}

func (s *stmt) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := s.Stmt.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return s.conn.CheckNamedValue(value)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return guard(ctx, s.conn, s.query, client.Success, func(ctx context.Context) (driver.Result, error) {
		if execer, ok := s.Stmt.(driver.StmtExecContext); ok {
			return execer.ExecContext(ctx, args)
		}
		return positionally(args, s.Exec)
	})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.guardRows(ctx, s.query, func(ctx context.Context) (driver.Rows, error) {
		if queryer, ok := s.Stmt.(driver.StmtQueryContext); ok {
			return queryer.QueryContext(ctx, args)
		}
		return positionally(args, s.Query)
	})
}

func positionally[T any](args []driver.NamedValue, run func([]driver.Value) (T, error)) (result T, err error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if arg.Name != "" {
			return result, errors.New("sqlbreaker: the driver does not support named parameters")
		}
		values[i] = arg.Value
	}
	return run(values)
}
