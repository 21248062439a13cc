package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// Endpoint is one service, as the client and the CLI reach it.
type Endpoint struct {
	URL   string
	Token string
	HTTP  *http.Client
	// Header is added to each request.
	Header http.Header
}

// ParseServer cleans a server's address. Without a scheme it means http.
func ParseServer(address string) (string, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// The address is not quoted, in case it holds a password.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "" {
		return "", errors.New("a server is a URL such as http://" + DefaultAddr)
	}
	if u.User != nil {
		return "", errors.New("a server's URL cannot hold a user or a password; use a token")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// Problem is an RFC 9457 problem document.
type Problem struct {
	Title       string   `json:"title"`
	Status      int      `json:"status"`
	Detail      string   `json:"detail"`
	NearMatches []string `json:"near_matches,omitempty"`
	// Deleted is set on the 404 of a breaker that an operator deleted within the last day. It is that event.
	Deleted json.RawMessage `json:"deleted,omitempty"`
	// Changed is set on a 412. It is the event of the latest thing that an operator did to the breaker.
	Changed json.RawMessage `json:"changed,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// Send makes a request. A reply other than 2xx becomes a [*Problem].
func (e Endpoint) Send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, e.Header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	response, err := keepingMethod(*e.HTTP).Do(request)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	problem := &Problem{}
	if to, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		// The user and the query are left out, in case they hold a secret.
		problem.Detail = fmt.Sprintf("%s answered %d, a redirect to %s://%s%s; give the service's final address",
			e.URL, response.StatusCode, to.Scheme, to.Host, to.EscapedPath())
	} else if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(problem) != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %d %s", e.URL, response.StatusCode, http.StatusText(response.StatusCode))
	}
	problem.Status = response.StatusCode
	return nil, problem
}

// keepingMethod returns a client that follows only 307 and 308. Other redirects
// turn a write into a GET, so reads would seem to work while every write is lost.
func keepingMethod(client http.Client) *http.Client {
	const maxRedirects = 10
	own := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		status := next.Response.StatusCode
		if status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect || len(via) >= maxRedirects {
			return http.ErrUseLastResponse
		}
		if own != nil {
			return own(next, via)
		}
		return nil
	}
	return &client
}

// Call makes a request and decodes the reply.
func Call[Reply any](ctx context.Context, e Endpoint, method, path string, body []byte) (reply Reply, err error) {
	response, err := e.Send(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	// Reading to the end lets the connection be used again.
	data, err := io.ReadAll(io.LimitReader(response.Body, maxFrame))
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, fmt.Errorf("%s did not answer as breakerd does: %w", e.URL, err)
	}
	return reply, nil
}

// JSON encodes one of this package's types, which cannot fail.
func JSON[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}
