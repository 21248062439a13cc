package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// writePatience is how long a reader may stall before it is dropped.
const writePatience = 5 * time.Second

func (a *API) watch(w http.ResponseWriter, r *http.Request) error {
	match, err := queryPatterns(r)
	if err != nil {
		return err
	}
	defer a.streams.Add(-1)
	if a.streams.Add(1) > a.MaxStreams {
		return problem(http.StatusTooManyRequests, fmt.Sprintf("this replica has its limit of %d streams; add one, or raise --max-streams", a.MaxStreams))
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.Closing, cancel)()

	stream := a.Hub.Stream(match)
	frames, err := stream.Next(ctx)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	for checked := a.Config(); err == nil && push(w, frames) == nil; {
		frames, err = stream.Next(ctx)
		// A reload may have revoked the reader's token.
		if current := a.Config(); err == nil && current != checked {
			checked = current
			_, err = a.authorize(r, tokenOf(r).Role)
		}
	}
	return nil // the reply has begun, so ending it is all that is left
}

func push(w http.ResponseWriter, frames []byte) error {
	controller := http.NewResponseController(w)
	if err := controller.SetWriteDeadline(time.Now().Add(writePatience)); err != nil {
		return err
	}
	_, err := w.Write(frames)
	return errors.Join(err, controller.Flush(), controller.SetWriteDeadline(time.Time{}))
}

// Streams returns the number of open streams.
func (a *API) Streams() int64 { return a.streams.Load() }
