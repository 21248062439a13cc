package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/breakerd/breakerd/internal/config"
)

const (
	requestTimeout = 15 * time.Second
	// longestWait bounds a Retry-After, and is how long a receiver that says it is gone is left alone.
	longestWait = time.Hour
)

// format is what differs between providers.
type format struct {
	request func(r *config.Receiver, m *message) request
	// judge applies the provider's rules to a reply that is not 2xx.
	judge func(r *config.Receiver, f *failure, status int, body string)
	// A message holds updates whose sizes add up to room.
	size func(*update) int
	room int
	// resolves says that one message opens one alert, which is closed when the last of its incidents ends.
	resolves bool
}

var formats = map[config.Format]format{
	config.Webhook:   {request: webhookRequest, judge: judgeWebhook, size: webhookSize, room: webhookRoom},
	config.Slack:     {request: slackRequest, judge: judgeSlack, size: countOne, room: 500},
	config.PagerDuty: {request: pagerDutyRequest, judge: judgePagerDuty, size: countOne, room: 500, resolves: true},
}

func countOne(*update) int { return 1 }

type request struct {
	url     string
	body    []byte
	headers map[string]string
}

// remedy is what becomes of a message that was not taken.
type remedy int

const (
	retry remedy = iota
	setAside
	drop
)

// failure is why a request failed. The reason is shown to viewers, so it quotes neither the URL nor the reply.
type failure struct {
	reason string
	remedy remedy
	// wait is the least time until the next request.
	wait time.Duration
}

// gone marks a receiver that wants no more requests.
func (f *failure) gone() {
	f.wait = longestWait
	f.reason += "; it is tried once an hour, and after a reload or `breakerd notify test`"
}

var httpClient = &http.Client{
	// A redirect would carry the message, and PagerDuty's key, to an address that nobody configured.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	// Messages are rare, so a kept connection would mostly be a stale one.
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
}

// send makes one attempt, and returns nil if the receiver took the message.
func send(ctx context.Context, r *config.Receiver, m *message) *failure {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	provider := formats[r.Format]
	built := provider.request(r, m)
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, built.url, bytes.NewReader(built.body))
	if err != nil {
		return &failure{reason: "its URL is not well formed"}
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("User-Agent", "breakerd")
	for name, value := range built.headers {
		post.Header.Set(name, value)
	}
	response, err := httpClient.Do(post)
	if err != nil {
		return &failure{reason: explain(err)}
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	f := &failure{reason: strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status))), wait: retryAfter(response.Header.Get("Retry-After"))}
	if status/100 == 3 {
		f.reason += "; redirects are not followed, so configure the final URL"
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // the status is enough to go on
	provider.judge(r, f, status, strings.TrimSpace(string(body)))
	return f
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestWait)
	} else if at, err := http.ParseTime(header); err == nil {
		return min(max(0, time.Until(at)), longestWait)
	}
	return 0
}

// explain names the cause in words of its own, since net/http's errors quote the URL or its host.
func explain(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name could not be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not trusted, has expired or is for another host; for a private CA, set SSL_CERT_FILE"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "it could not be reached: " + errno.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "it did not answer within " + requestTimeout.String()
	case errors.Is(err, http.ErrSchemeMismatch):
		return "its URL starts with https://, but it speaks plain HTTP"
	}
	return "the connection ended without a valid reply"
}
