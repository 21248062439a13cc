package client

import (
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

const (
	// shortBody fits in a connection's buffers, so its progress says nothing.
	shortBody = 1 << 20
	// reviewUploadEvery allows two reviews before a call can count as stuck, which takes at least a second.
	reviewUploadEvery = 400 * time.Millisecond
)

// upload is a request's body, which remembers whether it is moving, and whether it failed by itself.
type upload struct {
	io.ReadCloser
	closed, broken atomic.Bool
	// reading is set while it waits for the caller's bytes, and moved by each read.
	reading, moved atomic.Bool
}

// watchUpload leaves alone short bodies in memory and files, which net/http sends faster when it can see what they are.
func watchUpload(request *http.Request) (*http.Request, *upload) {
	isShort := request.GetBody != nil && request.ContentLength >= 0 && request.ContentLength <= shortBody
	if _, isFile := request.Body.(*os.File); isFile || isShort || request.Body == nil || request.Body == http.NoBody {
		return request, nil
	}
	watched, u := *request, &upload{ReadCloser: request.Body}
	watched.Body = u
	return &watched, u
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Store(true)
	n, err := u.ReadCloser.Read(p)
	u.moved.Store(true)
	u.reading.Store(false)
	// The transport closes the body when the connection fails, and a read then fails too.
	if err != nil && err != io.EOF && !u.closed.Load() {
		u.broken.Store(true)
	}
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.ReadCloser.Close()
}

func (u *upload) failed() bool { return u != nil && u.broken.Load() }

// send makes the request. An upload that keeps moving, or waits for its caller, would soon look like a stuck call and open
// the circuit. So it is counted as an ignored call, and its result as a second one. A policy that limits a call's time is obeyed.
func (u *upload) send(next http.RoundTripper, request *http.Request, a adapted) (*http.Response, error) {
	c := &a.call
	if u == nil || !c.wasAdmitted() || a.IsTrial() || c.gate.Hang > 0 || c.gate.Slow > 0 {
		return next.RoundTrip(request)
	}
	var mu sync.Mutex
	var timer *time.Timer
	var reviewed, setAside, returned bool
	mu.Lock()
	timer = time.AfterFunc(reviewUploadEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if returned || c.ctx.Err() != nil {
			return
		}
		// The first bytes prove little, since buffers take them even from a dependency that hangs.
		if setAside = u.moved.Swap(false) && reviewed || u.reading.Load(); setAside {
			c.record(core.Outcomes{Ignored: 1})
		} else if reviewed = true; !u.closed.Load() {
			timer.Reset(reviewUploadEvery)
		}
	})
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		returned = true
		if timer.Stop(); setAside {
			c.group, c.number = c.breaker.counter.Start()
			c.weight = 0 // its time says nothing of the dependency's latency
		}
	}()
	return next.RoundTrip(request)
}
