package client

import (
	"errors"
	"fmt"
	"hash/fnv"
	"net/http"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// WithBreakerName makes [HostTransport] choose each request's breaker with
// name. An empty name leaves the request unguarded, and any other text is made
// into a valid name.
func WithBreakerName(name func(*http.Request) string) TransportOption {
	return func(t *transport) { t.name = name }
}

// WithBreakerOptions gives options to the breakers that [HostTransport]
// creates. A breaker that already exists keeps its own.
func WithBreakerOptions(opts ...Option) TransportOption {
	return func(t *transport) { t.breakerOptions = opts }
}

// HostTransport is [Transport] with a breaker for each host, named like
// "http:api.example.com" or, off the default port, "http:api.example.com:8443".
// The colons of an IPv6 address become underscores. Breakers of hosts that are
// no longer called are let go. A client with Config.Match needs "http:*" in it.
func HostTransport(c *Client, next http.RoundTripper, opts ...TransportOption) http.RoundTripper {
	t := newTransport(next, opts)
	if t.name == nil {
		t.name = hostName
	}
	breakerOptions, err := applyOptions(t.breakerOptions)
	if c == nil {
		err = errors.New("the client is nil")
	}
	t.pick = func(request *http.Request) (*Breaker, error) {
		if err != nil {
			return nil, fmt.Errorf("breakerd: HostTransport: %w", err)
		}
		if request.URL == nil { // net/http says what is wrong
			return nil, nil
		}
		name := t.name(request)
		if name == "" {
			return nil, nil
		}
		name = validName(name)
		if b := c.registry.find(name); b != nil {
			return b, nil
		}
		if err := c.checkMatch(name); err != nil {
			return nil, fmt.Errorf("breakerd: HostTransport: %w", err)
		}
		return c.create(name, breakerOptions, false), nil
	}
	return t
}

func hostName(request *http.Request) string {
	u := request.URL
	host := strings.ReplaceAll(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), ":", "_")
	if port := u.Port(); port != "" && (u.Scheme != "http" || port != "80") && (u.Scheme != "https" || port != "443") {
		return "http:" + host + ":" + port
	}
	return "http:" + host
}

// validName keeps what it can of any text, and adds a hash so that different texts stay apart.
func validName(text string) string {
	if state.CheckName(text) == nil {
		return text
	}
	hash := fnv.New64a()
	hash.Write([]byte(text))
	kept := strings.TrimLeft(strings.Map(func(r rune) rune {
		if state.IsAlphanumeric(r) || strings.ContainsRune(".:-", r) {
			return r
		}
		return '_'
	}, text), "._:-")
	return strings.TrimPrefix(fmt.Sprintf("%.*s-%016x", state.MaxNameLength-17, kept, hash.Sum64()), "-")
}
