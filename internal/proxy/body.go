package proxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// maxRepeatedBody is the longest body that can be sent a second time, and so the most that a request holds in memory.
const maxRepeatedBody = 1 << 20

var (
	errBodyBroke   = errors.New("the request's body broke off, or is malformed")
	errBodyTooLong = errors.New("the request's body is too long to be sent again")
)

// requestBody passes the caller's body on as it arrives, and keeps a short one so that it can be sent again.
// An earlier attempt may still be reading when the next begins.
type requestBody struct {
	source io.Reader
	// length is -1 if the caller did not give it.
	length int64
	// abort ends the exchange when the body fails, so that no upstream is blamed.
	abort context.CancelCauseFunc
	ended atomic.Bool

	// reading is held while a reader waits for the caller. It guards kept and err, and is taken before mu.
	reading sync.Mutex
	kept    []byte
	err     error

	mu     sync.Mutex
	newest *bodyReader
	// spent says that bytes have been read and not kept.
	spent bool
}

// open returns a reader of the body from its start.
func (b *requestBody) open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent {
		return nil, errBodyTooLong
	}
	b.newest = &bodyReader{body: b}
	return b.newest, nil
}

// spend lets the newest reader go on without keeping what it reads. An older one would take those bytes from it.
func (b *requestBody) spend(r *bodyReader) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = b.spent || r == b.newest
	return r == b.newest
}

type bodyReader struct {
	body   *requestBody
	offset int
}

func (r *bodyReader) Read(p []byte) (int, error) {
	b := r.body
	b.reading.Lock()
	defer b.reading.Unlock()
	if r.offset < len(b.kept) {
		n := copy(p, b.kept[r.offset:])
		r.offset += n
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	keeps := b.length <= maxRepeatedBody && len(b.kept) <= maxRepeatedBody
	if !keeps && !b.spend(r) {
		return 0, errBodyTooLong
	}
	n, err := b.source.Read(p)
	if keeps {
		b.kept = append(b.kept, p[:n]...)
		r.offset += n
	}
	if b.err = err; err == io.EOF {
		b.ended.Store(true)
	} else if err != nil {
		b.abort(errBodyBroke)
	}
	return n, err
}

// Close leaves the body to the next attempt.
func (*bodyReader) Close() error { return nil }
