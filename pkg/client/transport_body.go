package client

import (
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// malformedRequests are net/http's words for a request that it will not send. It has no error types for them.
var malformedRequests = []string{
	"net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method", "net/http: can't write control character",
	"unsupported protocol scheme", "http: no Host in request URL", "http: invalid Host header", "http: nil Request.",
	"http: ContentLength=", "http: Request.ContentLength=", "request body larger than specified content length",
	"invalid Upgrade request header", "invalid Transfer-Encoding request header", "invalid Connection request header",
}

// isMalformed reports whether a request failed for what its caller put in it: its text, its port or the file that is its body.
func isMalformed(err error) bool {
	text := err.Error()
	return is[*net.AddrError](err) || is[*fs.PathError](err) ||
		slices.ContainsFunc(malformedRequests, func(words string) bool { return strings.Contains(text, words) })
}

// hasBody reports whether the caller must read or close the response. On HTTP/2 an absent body is not [http.NoBody].
func hasBody(request *http.Request, response *http.Response) bool {
	absent := response.ProtoMajor == 2 && (request.Method == http.MethodHead || response.ContentLength == 0 && response.Trailer == nil)
	return response.Body != nil && response.Body != http.NoBody && !absent
}

// watchedBody is a response's body, which ends its call.
type watchedBody struct {
	io.ReadCloser
	reply adapter.Reply
}

func watchBody(response *http.Response, call adapted) io.ReadCloser {
	// The body of a 101 response is the connection, and must stay writable. What it carries is not HTTP's to judge.
	if writer, ok := response.Body.(io.Writer); ok && response.StatusCode == http.StatusSwitchingProtocols {
		call.Verdict(nil)
		return upgradedBody{watchedBody{response.Body, call.Replying(false)}, writer}
	}
	deadline, has := call.Context().Deadline()
	bounded := has && time.Until(deadline) < nearDeadline && !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	return watchedBody{response.Body, call.Replying(bounded || response.ContentLength >= 0)}
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.reply.Waiting()
	n, err := b.ReadCloser.Read(p)
	switch err {
	case nil:
		b.reply.Received()
	case io.EOF:
		b.reply.End()
	default:
		b.reply.Broke(err, kindLost)
	}
	return n, err
}

func (b watchedBody) Close() error {
	b.reply.Abandon()
	defer b.reply.End()
	return b.ReadCloser.Close()
}

type upgradedBody struct {
	watchedBody
	io.Writer
}

// CloseWrite passes a half-close on, as a reverse proxy expects to.
func (b upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
