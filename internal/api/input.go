package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"github.com/breakerd/breakerd/internal/state"
)

// breakerName returns the name in the path, if it is in the caller's scope.
func breakerName(r *http.Request) (string, error) {
	name := chi.URLParam(r, "name")
	// chi leaves a parameter encoded exactly when RawPath is set.
	if r.URL.RawPath != "" {
		name, _ = url.PathUnescape(name)
	}
	if err := state.CheckName(name); err != nil {
		return name, badInput(err)
	}
	return name, checkScope(r, state.Pattern(name))
}

func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badInput(fmt.Errorf("the query: %w", err))
	}
	for key, values := range query {
		switch {
		case len(known) == 0:
			return badInput(fmt.Errorf("this route takes no query parameters, and was given %.40q", key))
		case !slices.Contains(known, key):
			return badInput(fmt.Errorf("unknown query parameter %.40q; %s", key, state.Suggest(key, known)))
		case len(values) > 1 && key != "match":
			return badInput(fmt.Errorf("query parameter %s is given twice", key))
		}
	}
	return nil
}

func querySwitch(r *http.Request, key string) (bool, error) {
	if !r.URL.Query().Has(key) {
		return false, nil
	}
	on, err := state.ParseSwitch(r.URL.Query().Get(key))
	if err != nil {
		return false, badInput(fmt.Errorf("%s: %w", key, err))
	}
	return on, nil
}

func queryPatterns(r *http.Request) (state.Patterns, error) {
	const maxPatterns = 100
	var patterns state.Patterns
	for _, list := range r.URL.Query()["match"] {
		for text := range strings.SplitSeq(list, ",") {
			pattern, err := state.ParsePattern(text)
			if err == nil && len(patterns) == maxPatterns {
				err = fmt.Errorf("the limit is %d patterns", maxPatterns)
			}
			if err != nil {
				return nil, badInput(fmt.Errorf("match: %w", err))
			}
			patterns = append(patterns, pattern)
		}
	}
	return patterns, nil
}

// keyword finds text among the choices, in any letter case and with - for _.
func keyword[T ~string](field, text string, choices ...T) (T, error) {
	word := T(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_"))
	if slices.Contains(choices, word) {
		return word, nil
	}
	return "", badInput(fmt.Errorf("%s is %.40q; give one of %v", field, text, choices))
}

type presence bool

const (
	optional presence = false
	required presence = true
)

func readBody(r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", tooLarge.Limit))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, problem(http.StatusRequestTimeout, "the body took too long to arrive")
	} else if err != nil {
		return nil, badInput(fmt.Errorf("reading the body: %w", err))
	}
	return data, nil
}

// readObject returns a body that looks like a JSON object, or nothing if it is optional and empty.
// It ignores the Content-Type, which curl -d gets wrong.
func readObject(r *http.Request, need presence) ([]byte, error) {
	data, err := readBody(r)
	if err != nil {
		return nil, err
	}
	switch data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); {
	case len(data) == 0 && need == optional:
	case !utf8.Valid(data):
		return nil, badInput(errors.New("the body is not valid UTF-8"))
	case len(data) == 0 || data[0] != '{':
		return nil, badInput(errors.New("the body must be a JSON object"))
	}
	return data, nil
}

// decode reads a JSON object that a person may have written, and refuses unknown fields.
func decode[T any](r *http.Request, need presence) (body T, err error) {
	data, err := readObject(r, need)
	if len(data) == 0 {
		return body, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, badInput(explainJSON(err, reflect.TypeFor[T]()))
	}
	if decoder.InputOffset() < int64(len(data)) {
		return body, badInput(errors.New("the body has text after its JSON object"))
	}
	return body, nil
}

func explainJSON(err error, body reflect.Type) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.String: "a string in quotes", reflect.Int64: "a whole number", reflect.Float64: "a number", reflect.Slice: "a list",
		}[wrong.Type.Kind()]
		return fmt.Errorf("%s must be %s, not %.40s", strings.NewReplacer("OverrideRequest.", "", "Attribution.", "").Replace(wrong.Field), cmp.Or(want, "an object"), wrong.Value)
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("unknown field %.60s; %s", field, state.Suggest(strings.Trim(field, `"`), jsonFields(body)))
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("the body is not valid JSON: %w", err)
	}
	return err
}

func jsonFields(t reflect.Type) []string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
		if field.Type.Kind() == reflect.Slice {
			names = append(names, jsonFields(field.Type.Elem())...)
		}
	}
	return names
}
