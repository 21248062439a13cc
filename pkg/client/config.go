package client

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

// Config configures a [Client]. An empty field is read from the environment
// variable that its comment names.
//
// BREAKERD_DISABLED=true is the escape hatch: whatever the code says, every
// breaker then passes calls straight through and the service is not contacted.
type Config struct {
	// Servers are the service's replicas, tried in order. At least one is
	// needed. BREAKERD_SERVER, comma-separated.
	Servers []string
	// Token is a bearer token with the client role. BREAKERD_TOKEN.
	Token string
	// Instance names this process as a member of the fleet. It should be the
	// same after a restart. BREAKERD_INSTANCE, or else the host name.
	Instance string
	// Match lists the names that this client uses, as patterns such as "stripe:*". The
	// service then sends it no others, and asking for another is an error. Empty means all.
	Match []string
	// Logger defaults to slog.Default(). It is never called on a caller's goroutine.
	Logger *slog.Logger
	// HTTPClient carries all traffic to the service; set it for TLS or a proxy.
	// Its Timeout is ignored, as it would cut the stream. The client closes the connection
	// under a silent stream, so give it a transport of its own. Only a 307 or a 308 is followed.
	HTTPClient *http.Client
}

func disabledByEnvironment() (bool, error) {
	disabled, err := state.ParseSwitch(cmp.Or(os.Getenv("BREAKERD_DISABLED"), "false"))
	if err != nil {
		return false, fmt.Errorf("BREAKERD_DISABLED: %w", err)
	}
	return disabled, nil
}

func (c Config) instance() (string, error) {
	host, _ := os.Hostname()
	name := cmp.Or(c.Instance, os.Getenv("BREAKERD_INSTANCE"), host)
	return name, state.CheckInstance(name)
}

func (c Config) patterns() (state.Patterns, error) {
	const maxPatterns = 100 // the service's limit
	if len(c.Match) > maxPatterns {
		return nil, fmt.Errorf("Config.Match has %d patterns; the limit is %d", len(c.Match), maxPatterns)
	}
	var patterns state.Patterns
	for _, text := range c.Match {
		pattern, err := state.ParsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("Config.Match: %w", err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func (c Config) endpoints() ([]wire.Endpoint, error) {
	servers := c.Servers
	if len(servers) == 0 {
		servers = strings.FieldsFunc(os.Getenv("BREAKERD_SERVER"), func(r rune) bool { return r == ',' || r == ' ' })
	}
	if len(servers) == 0 {
		return nil, errors.New("no servers; set Config.Servers or BREAKERD_SERVER")
	}
	token := strings.TrimSpace(cmp.Or(c.Token, os.Getenv("BREAKERD_TOKEN")))
	// Not http.DefaultTransport, which the application may have wrapped in a breaker.
	httpClient := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: link.SilenceLimit,
		DialContext: (&net.Dialer{Timeout: link.SilenceLimit}).DialContext,
	}}
	if c.HTTPClient != nil {
		httpClient = *c.HTTPClient
		httpClient.Timeout = 0
	}
	var endpoints []wire.Endpoint
	for i, server := range servers {
		url, err := wire.ParseServer(server)
		if err != nil {
			return nil, fmt.Errorf("server %d: %w", i+1, err)
		}
		endpoints = append(endpoints, wire.Endpoint{URL: url, Token: token, HTTP: &httpClient})
	}
	return endpoints, nil
}
