package api_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	spec "github.com/breakerd/breakerd/api"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
)

func loadContract() *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromData(spec.OpenAPI)
	if err != nil {
		panic(err)
	}
	return doc
}

// contract is stricter than the published one: a reply may hold no field that it does not describe.
var contract = sync.OnceValue(func() *openapi3.T {
	doc := loadContract()
	eachReplySchema(doc, func(_ string, schema *openapi3.Schema) {
		if len(schema.Properties) > 0 {
			schema.AdditionalProperties.Has = new(false)
		}
	})
	return doc
})

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// start returns a replica whose every reply is checked against the contract.
func start(t *testing.T, opts server.Options) *testfleet.Replica {
	t.Parallel()
	replica := testfleet.Start(t, opts)
	router, err := gorillamux.NewRouter(contract())
	Must(t, err)
	next := replica.HTTP.Transport
	replica.HTTP.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		route, parameters, unknown := router.FindRoute(r)
		if err != nil || unknown != nil || response.Header.Get("Content-Type") == "text/event-stream" {
			return response, err
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(body))
		input := &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, PathParams: parameters, Route: route},
			Status:                 response.StatusCode, Header: response.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}
		if err := openapi3filter.ValidateResponse(r.Context(), input.SetBodyBytes(body)); err != nil {
			t.Errorf("%s %s breaks the contract: %.600v", r.Method, r.URL.Path, err)
		}
		return response, err
	})
	return replica
}

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// expect sends "METHOD path body" and checks the reply's status and text.
func expect(s testfleet.Service, request string, status int, parts ...string) {
	s.T.Helper()
	words := append(strings.SplitN(request, " ", 3), "")
	got, text := s.Try(words[0], words[1], words[2])
	if got != status {
		s.T.Fatalf("%.200s: got %d %.300s, want %d", request, got, text, status)
	}
	Contains(s.T, text, parts...)
}
