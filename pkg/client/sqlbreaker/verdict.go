package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/pkg/client"
)

var (
	// failingStates begin the SQLSTATEs of a database that cannot do its work: connection exception, insufficient
	// resources, operator intervention (which includes a statement timeout), system error and lock not available.
	failingStates = []string{"08", "53", "57", "58", "55P03"}
	// failingNumbers are the same troubles on MySQL and MariaDB, whose SQLSTATE for most is only HY000.
	failingNumbers = []uint16{
		1021, 1114, // a full disk or table
		1037, 1038, 1041, 1135, // out of memory or threads
		1040, 1203, 1226, // too many connections
		1053, 1317, 1927, // shutting down, or killed
		1969, 3024, // a statement timeout
		1205, 3572, // a lock timeout
		1290, 1836, // a read-only server
		1030, // the storage engine's error
	}
)

const (
	stateReadOnly = "25006"
	// stateAborted answers every statement of a transaction after one has failed.
	stateAborted   = "25P02"
	numberTooLarge = 1153
)

// errorCode is what a database said of an error. It is zero for an error that did not come from one.
type errorCode struct {
	state  string
	number uint16
}

func codeOf(err error) errorCode {
	type coded interface {
		error
		SQLState() string
	}
	if e, ok := errors.AsType[coded](err); ok {
		return errorCode{state: e.SQLState()}
	}
	// MySQL's error has fields, not methods. Importing its type would register that driver in every program.
	for ; err != nil; err = errors.Unwrap(err) {
		if e := reflect.Indirect(reflect.ValueOf(err)); e.Kind() == reflect.Struct && e.Type().Name() == "MySQLError" {
			number, hasNumber := field[uint16](e, "Number")
			if state, _ := field[[5]byte](e, "SQLState"); hasNumber {
				return errorCode{string(state[:]), number}
			}
		}
	}
	return errorCode{}
}

func field[T any](of reflect.Value, name string) (value T, ok bool) {
	if f := of.FieldByName(name); f.IsValid() {
		return reflect.TypeAssert[T](f)
	}
	return value, false
}

// kindOf gives sql_57014, or sql_1205 on MySQL. It leaves other errors to the breaker.
func kindOf(err error) string {
	switch code := codeOf(err); {
	case code.number != 0:
		return "sql_" + strconv.Itoa(int(code.number))
	case code.state != "":
		return "sql_" + strings.ToLower(code.state)
	case errors.Is(err, driver.ErrBadConn), err.Error() == "invalid connection": // MySQL's word for it
		return "connection_lost"
	}
	return ""
}

func (c *connector) isFailure(err error, code errorCode) bool {
	// The database's word comes first. A driver that tries several addresses joins it to the others' network errors.
	return code.isFailure() || code == errorCode{} && isConnectionError(err) || c.alsoFails != nil && c.alsoFails(err)
}

func (code errorCode) isFailure() bool {
	return slices.ContainsFunc(failingStates, func(start string) bool { return strings.HasPrefix(code.state, start) }) ||
		code.state == stateReadOnly || slices.Contains(failingNumbers, code.number)
}

func isConnectionError(err error) bool {
	is := func(target error) bool { return errors.Is(err, target) }
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || slices.ContainsFunc([]error{driver.ErrBadConn, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed}, is)
}

// hasFailed reports whether an error is for the breaker to read as it does any call's.
func (c *conn) hasFailed(ctx context.Context, err error) bool {
	// Some drivers report a lost connection with an error of their own, but admit to it here.
	validator, validates := c.Conn.(driver.Validator)
	code := codeOf(err)
	return ctx.Err() != nil || c.connector.isFailure(err, code) || code == errorCode{} && validates && !validator.IsValid()
}

// outcome says what a step has shown of the database.
func (c *conn) outcome(ctx context.Context, query string, err error) client.Outcome {
	if err == nil {
		return client.Success
	}
	switch code := codeOf(err); {
	case errors.Is(err, driver.ErrSkip):
		return client.Ignored
	case errors.Is(ctx.Err(), context.Canceled):
		return client.Ignored
	case ctx.Err() != nil:
		return client.Failure
	case c.isCallersMistake(query, err, code):
		return client.Ignored
	// A pooled connection may have died long ago. database/sql tries another, which gives the verdict.
	case errors.Is(err, driver.ErrBadConn) && (c.answered || c.resetDue) && c.tx == nil:
		return client.Ignored
	case c.hasFailed(ctx, err):
		return client.Failure
	// The driver stopped the statement itself, or the database did not look at it.
	case code == errorCode{}, code.state == stateAborted:
		return client.Ignored
	}
	return client.Success
}

// isCallersMistake picks out the mistakes that look like failures.
func (c *conn) isCallersMistake(query string, err error, code errorCode) bool {
	// PostgreSQL takes a NUL for the end of the text, and answers with a protocol violation. PgBouncer uses that code for real trouble.
	return code.state == "08P01" && strings.ContainsRune(query, 0) ||
		code.state == stateReadOnly && c.tx != nil && c.tx.readOnly ||
		code.number == numberTooLarge || strings.HasPrefix(err.Error(), "packet for query is too large")
}
