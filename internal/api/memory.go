package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/wire"
)

// A request costs memory in proportion to its body, or to the breakers that it
// reads. Each kind takes turns, so that the sum is bounded as well as the parts.
const (
	// A body of up to smallBody bytes costs less than its connection, and never waits.
	smallBody = 4 << 10
	// bodyBytesAtOnce bounds the larger bodies that are being handled, unless --max-body is larger.
	bodyBytesAtOnce = 4 << 20
	bodyWait        = time.Second

	listsAtOnce    = 2
	listWait       = 10 * time.Second
	suggestionWait = 250 * time.Millisecond
	// listWrite keeps a reader that has stalled from holding its turn for long.
	listWrite = 10 * time.Second
)

var (
	errTooManyBodies = errors.New("too many large requests are being handled; try again")
	errTooManyLists  = errors.New("too many lists are being read; try again")
)

// turns is what the requests to one router share.
type turns struct{ bodyBytes, lists *semaphore.Weighted }

func newTurns(maxBody int64) turns {
	return turns{bodyBytes: semaphore.NewWeighted(max(bodyBytesAtOnce, maxBody)), lists: semaphore.NewWeighted(listsAtOnce)}
}

func acquire(ctx context.Context, from *semaphore.Weighted, amount int64, wait time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return from.Acquire(ctx, amount) == nil
}

// budgetedBody reserves room for the whole body once it proves not to be small.
// Waiting until then keeps a sender of mere headers from reserving any.
type budgetedBody struct {
	io.ReadCloser
	ctx               context.Context
	budget            *semaphore.Weighted
	size, read        int64
	reserved, refused bool
}

func (a *API) budgetBody(w http.ResponseWriter, r *http.Request) *budgetedBody {
	size := r.ContentLength
	if size < 0 || size > a.MaxBody {
		size = a.MaxBody
	}
	return &budgetedBody{ReadCloser: http.MaxBytesReader(w, r.Body, a.MaxBody), ctx: r.Context(), budget: a.turns.bodyBytes, size: size}
}

func (b *budgetedBody) Read(p []byte) (int, error) {
	if !b.reserved && b.read > smallBody {
		if b.reserved = acquire(b.ctx, b.budget, b.size, bodyWait); !b.reserved {
			b.refused = true
			return 0, errTooManyBodies
		}
	}
	if !b.reserved {
		p = p[:min(int64(len(p)), smallBody+1-b.read)]
	}
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	return n, err
}

func (b *budgetedBody) release() {
	if b.reserved {
		b.budget.Release(b.size)
	}
}

// inTurn is for a handler that may read every breaker.
func (a *API) inTurn(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !acquire(r.Context(), a.turns.lists, 1, listWait) {
			return errTooManyLists
		}
		defer a.turns.lists.Release(1)
		return h(hurriedWriter{w}, r)
	}
}

type hurriedWriter struct{ http.ResponseWriter }

func (w hurriedWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(listWrite)) // the server's own deadline remains otherwise
	return w.ResponseWriter.Write(p)
}

// recordLimit notes the refusals that come from a limit. The store notes its own.
func (a *API) recordLimit(r *http.Request, err error) {
	var name limit.Name
	switch p, explicit := errors.AsType[*wire.Problem](err); {
	case r.Context().Err() != nil: // the caller left before its turn
		return
	case errors.Is(err, errTooManyBodies):
		name = limit.BodiesAtOnce
	case errors.Is(err, errTooManyLists):
		name = limit.ListsAtOnce
	case errors.Is(err, ingest.ErrBusy):
		name = limit.ReportQueue
	case explicit && p.Status == http.StatusRequestEntityTooLarge:
		name = limit.Body
	case explicit && p.Status == http.StatusTooManyRequests && r.URL.Path == "/v1/watch":
		name = limit.Streams
	default:
		return
	}
	a.Limits.Reached(name, fmt.Sprintf("%s %.250s: %v", r.Method, r.URL.Path, err))
}
