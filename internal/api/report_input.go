package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	// This is Go 1.27's encoding/json/v2. Reading reports is most of a replica's work, and it takes a third of the time.
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// lenient reads JSON as the other routes do. Unknown fields are skipped too, since the client may be newer.
var lenient = jsonv2.JoinOptions(jsonv2.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// receivedReport is a report whose entries have been sorted into the good and the bad, so that one bad entry costs no other.
type receivedReport struct {
	wire.Report
	Entries receivedEntries `json:"breakers"`
}

type receivedEntries struct {
	request  *http.Request
	good     []state.Report
	rejected []wire.Rejection
}

func readReport(r *http.Request) (*receivedReport, error) {
	data, err := readObject(r, required)
	if err != nil {
		return nil, err
	}
	report := &receivedReport{Entries: receivedEntries{request: r}}
	if err := jsonv2.Unmarshal(data, report, lenient); err != nil {
		return nil, badInput(explainReport(err))
	}
	return report, badInput(report.Check())
}

// UnmarshalJSONFrom takes one entry at a time, so that a list past the limit costs little memory.
func (e *receivedEntries) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if first, err := decoder.ReadToken(); err != nil || first.Kind() == 'n' {
		return err
	} else if first.Kind() != '[' {
		return errors.New("breakers must be a list")
	}
	e.good, e.rejected = make([]state.Report, 0, 12), nil
	names := map[string]bool{}
	for i := 0; decoder.PeekKind() != ']'; i++ {
		text, err := decoder.ReadValue()
		if err != nil {
			return err
		} else if i == wire.MaxEntries {
			return fmt.Errorf("breakers has over %d entries, which is the limit", wire.MaxEntries)
		}
		e.good = append(e.good, state.Report{})
		entry := &e.good[len(e.good)-1].Entry
		if err := e.readEntry(text, entry, names); err != nil {
			e.good = e.good[:len(e.good)-1]
			e.reject(i, text, err)
		}
	}
	_, err := decoder.ReadToken()
	return err
}

func (e *receivedEntries) readEntry(text jsontext.Value, entry *state.Entry, names map[string]bool) error {
	if err := jsonv2.Unmarshal(text, entry, lenient); err != nil {
		return explainReport(err)
	} else if err := wire.CheckEntry(entry); err != nil {
		return err
	} else if names[entry.Name] {
		return fmt.Errorf("%s appears twice", entry.Name)
	}
	names[entry.Name] = true
	return checkScope(e.request, state.Pattern(entry.Name))
}

func (e *receivedEntries) reject(i int, text jsontext.Value, fault error) {
	var entry struct{ Name string }
	_ = jsonv2.Unmarshal(text, &entry, lenient) // the fault may have come before the name, or be in it
	e.rejected = append(e.rejected, wire.Rejection{
		Name: fmt.Sprintf("%.*s", state.MaxNameLength, entry.Name), Detail: fmt.Sprintf("breakers[%d]: %.300s", i, fault),
	})
}

// explainReport puts a decoder's error in the words of the other routes.
func explainReport(err error) error {
	wrong, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok || wrong.GoType == nil {
		return fmt.Errorf("the body is not valid JSON: %w", err)
	} else if wrong.Err != nil && wrong.GoType.Kind() == reflect.Struct { // a type that reads itself has said why
		return wrong.Err
	}
	found := map[jsontext.Kind]string{'"': "string", '0': "number", '[': "array", '{': "object", 't': "bool", 'f': "bool"}[wrong.JSONKind]
	field := cmp.Or(strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), "."), "an entry")
	return explainJSON(&json.UnmarshalTypeError{Field: field, Type: wrong.GoType, Value: strings.TrimSpace(found + " " + string(wrong.JSONValue))}, nil)
}
