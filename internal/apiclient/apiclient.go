// Package apiclient is the operator's side of the REST API, as the CLI uses it.
package apiclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	dialTimeout    = 3 * time.Second
	requestTimeout = 20 * time.Second
	streamSilence  = 5 * time.Second
)

// Service is a replica that has answered.
type Service struct {
	wire.Endpoint
	// Status is what it said when it was dialled.
	Status protocol.Status
}

func (s *Service) String() string {
	if scope := s.Status.Match; len(scope) > 0 {
		return fmt.Sprintf("%s (namespace %s; the token sees only %s)", s.URL, s.Status.Namespace, scope)
	}
	return s.URL + " (namespace " + s.Status.Namespace + ")"
}

// IfMatch returns the service with a precondition on its requests, unless tag is empty.
func (s Service) IfMatch(tag string) *Service {
	if tag != "" {
		s.Header = http.Header{"If-Match": {tag}}
	}
	return &s
}

// Following a redirect would turn a change into a GET.
var httpClient = &http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
	return fmt.Errorf("it redirects to %s://%s", next.URL.Scheme, next.URL.Host)
}}

// Dial returns the first of a comma-separated list of servers that can write to
// its store or, failing that, the first that can read it, or that answers at all.
func Dial(ctx context.Context, servers, token string) (*Service, error) {
	if token = strings.TrimSpace(token); strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("the token holds a line break or another control character; check --token or BREAKERD_TOKEN")
	}
	var readOnly, cutOff *Service
	var failures []error
	for server := range strings.SplitSeq(servers, ",") {
		address, err := wire.ParseServer(server)
		if err != nil {
			return nil, fmt.Errorf("--server or BREAKERD_SERVER: %w", err)
		}
		s := &Service{Endpoint: wire.Endpoint{URL: address, Token: token, HTTP: httpClient}}
		status, err := s.status(ctx)
		switch s.Status = status; {
		case err != nil:
			failures = append(failures, err)
		case status.StoreUp && !status.StoreReadOnly:
			return s, nil
		case status.StoreUp:
			readOnly = cmp.Or(readOnly, s)
		default:
			cutOff = cmp.Or(cutOff, s)
		}
	}
	if s := cmp.Or(readOnly, cutOff); s != nil {
		return s, nil
	}
	return nil, errors.Join(failures...)
}

func (s *Service) status(ctx context.Context) (protocol.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	status, err := Do[protocol.Status](ctx, s, http.MethodGet, "/v1/status", nil)
	problem, refused := errors.AsType[*wire.Problem](err)
	switch {
	case refused && problem.Status == http.StatusBadRequest && strings.HasPrefix(s.URL, "http:"):
		err = fmt.Errorf("%w; if it serves TLS, write https://", err)
	case refused && problem.Status == http.StatusNotFound, err == nil && status.Namespace == "":
		err = fmt.Errorf("%s is not the address of a breakerd; check --server or BREAKERD_SERVER", s.URL)
	}
	return status, err
}

// Do makes one request. Its errors say what to do next.
func Do[Reply any](ctx context.Context, s *Service, method, path string, body []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := wire.Call[Reply](ctx, s.Endpoint, method, path, body)
	return reply, s.advise(err)
}

func (s *Service) advise(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; point SSL_CERT_FILE at the certificate of its CA", err)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach %s: %w; start `breakerd serve`, or name another server with --server or BREAKERD_SERVER", s.URL, failure.Err)
	}
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok {
		return err
	}
	switch {
	case problem.Status == http.StatusUnauthorized:
		return fmt.Errorf("%w; give a token with --token or BREAKERD_TOKEN", err)
	case problem.Status == http.StatusForbidden && s.Token != "":
		return fmt.Errorf("%w; give another token with --token or BREAKERD_TOKEN", err)
	case problem.Status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w; check Redis, then run the command again. Clients use their local circuits meanwhile", err)
	}
	return err
}

// Path returns the route of a breaker, or says why name cannot be one.
func Path(name, suffix string) (string, error) {
	if strings.Contains(name, "*") {
		return "", fmt.Errorf("this takes one name, not a pattern; `breakerd list '%.200s'` shows what matches", name)
	}
	return "/v1/breakers/" + name + suffix, state.CheckName(name)
}

// Get returns one breaker.
func (s *Service) Get(ctx context.Context, name string) (protocol.Breaker, error) {
	path, err := Path(name, "")
	if err != nil {
		return protocol.Breaker{}, err
	}
	return Do[protocol.Breaker](ctx, s, http.MethodGet, path, nil)
}

// List returns every breaker that the query selects, page after page.
func (s *Service) List(ctx context.Context, query url.Values) (protocol.List, error) {
	all := protocol.List{Breakers: []protocol.Breaker{}}
	for {
		page, err := Do[protocol.List](ctx, s, http.MethodGet, "/v1/breakers?"+query.Encode(), nil)
		all.Breakers, all.Unread = append(all.Breakers, page.Breakers...), all.Unread+page.Unread
		if err != nil || page.Next == "" {
			return all, err
		}
		query.Set("after", page.Next)
	}
}

// CountMatches returns how many breakers fit a pattern.
func (s *Service) CountMatches(ctx context.Context, pattern string) (int64, error) {
	page, err := Do[protocol.List](ctx, s, http.MethodGet, "/v1/breakers?order=worst&limit=1&match="+url.QueryEscape(pattern), nil)
	totals := cmp.Or(page.Totals, &protocol.Totals{})
	return int64(totals.Open + totals.HalfOpen + totals.Closed + page.Unread), err
}

// ErrNoMatch is the error of a pattern that selects nothing.
var ErrNoMatch = errors.New("no breaker matches")

// CheckPatterns fails unless each pattern matches some breaker.
func (s *Service) CheckPatterns(ctx context.Context, patterns []string) error {
	for _, pattern := range patterns {
		page, err := Do[protocol.List](ctx, s, http.MethodGet, "/v1/breakers?limit=1&match="+url.QueryEscape(pattern), nil)
		if err != nil {
			return err
		} else if len(page.Breakers) > 0 || page.Next != "" || page.Unread > 0 {
			continue
		}
		advice := "see `breakerd list`"
		_, err = s.Get(ctx, pattern)
		if problem, ok := errors.AsType[*wire.Problem](err); ok && len(problem.NearMatches) > 0 {
			advice = "did you mean " + strings.Join(problem.NearMatches, " or ") + "?"
		}
		return fmt.Errorf("%w %q on %s; %s", ErrNoMatch, pattern, s, advice)
	}
	return nil
}

// Watch hands the stream's frames to visit until it breaks or falls silent.
func (s *Service) Watch(ctx context.Context, patterns []string, visit func(wire.Frame)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(streamSilence, func() { cancel(errors.New("no heartbeat")) })
	defer watchdog.Stop()
	response, err := s.Send(ctx, http.MethodGet, "/v1/watch?"+url.Values{"match": patterns}.Encode(), nil)
	if err != nil {
		return s.advise(err)
	}
	defer response.Body.Close()
	return wire.ReadStream(response.Body, func(frame wire.Frame) {
		watchdog.Reset(streamSilence)
		visit(frame)
	})
}
