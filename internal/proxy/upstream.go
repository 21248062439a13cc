package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Upstream is a server that can take the proxy's requests.
type Upstream struct {
	Name string
	// base may hold a secret anywhere but in its host, so no message quotes it.
	base   *url.URL
	policy state.Layer
}

// ParseUpstreams reads the values of --upstream, NAME=URL, and those of --policy, [NAME:]FIELD=VALUE.
func ParseUpstreams(flags, settings []string) ([]*Upstream, error) {
	if len(flags) == 0 {
		return nil, errors.New("give at least one --upstream NAME=URL")
	}
	var upstreams []*Upstream
	var names []string
	for i, flag := range flags {
		u, err := parseUpstream(flag)
		if err != nil {
			return nil, fmt.Errorf("--upstream number %d: %w", i+1, err)
		}
		if slices.Contains(names, u.Name) {
			return nil, fmt.Errorf("two upstreams are named %s; each needs a breaker of its own", u.Name)
		}
		upstreams, names = append(upstreams, u), append(names, u.Name)
	}
	policies, err := parsePolicies(settings, names)
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	for _, u := range upstreams {
		u.policy = policies[u.Name]
	}
	return upstreams, nil
}

func parseUpstream(flag string) (*Upstream, error) {
	name, address, found := strings.Cut(flag, "=")
	if !found || strings.ContainsAny(name, "/@?") {
		return nil, errors.New("write NAME=URL, as in east=https://east.example.com; the name is its breaker's")
	}
	name = strings.TrimSpace(name)
	if err := state.CheckName(name); err != nil {
		return nil, err
	}
	if beforeQuery, _, _ := strings.Cut(address, "?"); strings.Count(beforeQuery, "://") > 1 && strings.Contains(beforeQuery, ",") {
		return nil, fmt.Errorf("%s has more than one URL; give each its own --upstream", name)
	}
	base, err := url.Parse(strings.TrimSpace(address))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		return nil, fmt.Errorf("%s needs a URL that starts with http:// or https://, such as https://east.example.com", name)
	}
	if _, err := strconv.ParseUint(cmp.Or(base.Port(), "0"), 10, 16); err != nil {
		return nil, fmt.Errorf("the port of %s is above 65535", name)
	}
	return &Upstream{Name: name, base: base}, nil
}

// Origin is the part of the upstream's URL that is safe to show.
func (u *Upstream) Origin() string { return u.base.Scheme + "://" + u.base.Host }

// address aims a copy of the caller's request at the upstream, whatever its request line or its Host said.
func (u *Upstream) address(r *http.Request) {
	asked := r.URL
	r.Host, r.URL = "", &url.URL{Scheme: u.base.Scheme, Host: u.base.Host, RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
	path := strings.TrimSuffix(u.base.EscapedPath(), "/") + cmp.Or(asked.RawPath, asked.EscapedPath(), "/")
	// Opaque is sent byte for byte, where a Path would be escaped anew. But it takes two slashes for the start of a host.
	if !strings.HasPrefix(path, "//") {
		r.URL.Opaque = path
	} else {
		r.URL.Path, r.URL.RawPath = strings.TrimSuffix(u.base.Path, "/")+asked.Path, path
	}
	if u.base.RawQuery != "" {
		r.URL.RawQuery = u.base.RawQuery
		if asked.RawQuery != "" {
			r.URL.RawQuery += "&" + asked.RawQuery
		}
	}
	if user := u.base.User; user != nil {
		// The other upstreams share the header, and must not be sent this one's password.
		r.Header = r.Header.Clone()
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
}
