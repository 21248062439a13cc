// Package remote is the operator's side of the REST API, as the CLI uses it.
package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	dialPatience    = 3 * time.Second
	requestPatience = 20 * time.Second
	streamSilence   = 5 * time.Second
)

// Service is a replica that has answered.
type Service struct {
	wire.Endpoint
	Namespace string
}

// Dial returns the first of a comma-separated list of servers that answers.
func Dial(ctx context.Context, servers, token string) (*Service, error) {
	var failures []error
	for server := range strings.SplitSeq(servers, ",") {
		address, err := wire.ParseServer(server)
		if err != nil {
			return nil, fmt.Errorf("--server: %w", err)
		}
		s := &Service{Endpoint: wire.Endpoint{URL: address, Token: strings.TrimSpace(token), HTTP: http.DefaultClient}}
		dialing, cancel := context.WithTimeout(ctx, dialPatience)
		status, err := Do[wire.Status](dialing, s, http.MethodGet, "/v1/status", nil)
		cancel()
		if s.Namespace = status.Namespace; err == nil {
			return s, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// Do makes one request. Its errors say what to do next.
func Do[Reply any](ctx context.Context, s *Service, method, path string, body []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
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
	switch problem.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w; give a token with --token or BREAKERD_TOKEN", err)
	case http.StatusServiceUnavailable:
		return fmt.Errorf("%w; check Redis, then run the command again. Clients use their local circuits meanwhile", err)
	}
	return err
}

// Path returns the route of a breaker, or says why name cannot be one.
func Path(name, suffix string) (string, error) {
	return "/v1/breakers/" + name + suffix, state.CheckName(name)
}

// Get returns one breaker.
func (s *Service) Get(ctx context.Context, name string) (wire.Breaker, error) {
	path, err := Path(name, "")
	if err != nil {
		return wire.Breaker{}, err
	}
	return Do[wire.Breaker](ctx, s, http.MethodGet, path, nil)
}

// List returns every breaker that the query selects, page after page.
func (s *Service) List(ctx context.Context, query url.Values) ([]wire.Breaker, error) {
	all := []wire.Breaker{}
	for {
		page, err := Do[wire.List](ctx, s, http.MethodGet, "/v1/breakers?"+query.Encode(), nil)
		if all = append(all, page.Breakers...); err != nil || page.Next == "" {
			return all, err
		}
		query.Set("after", page.Next)
	}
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
