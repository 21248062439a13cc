package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// writeTimeout is how long a reader may stall before it is dropped.
const writeTimeout = 5 * time.Second

func (a *API) watch(w http.ResponseWriter, r *http.Request) error {
	match, err := queryPatterns(r)
	if err != nil {
		return err
	}
	var id wire.StreamID
	if text := r.Header.Get(wire.StreamHeader); text != "" && tokenOf(r).Role.Covers(config.Client) {
		if id, err = wire.ParseStreamID(text); err != nil {
			return badInput(err)
		}
	}
	defer a.streams.Add(-1)
	if a.streams.Add(1) > a.MaxStreams {
		return problem(http.StatusTooManyRequests, fmt.Sprintf("this replica has its limit of %d streams; add one, or raise --max-streams", a.MaxStreams))
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.Closing, cancel)()

	stream := a.Mirror.Stream(match, scopeOf(r))
	frames, err := stream.Next(ctx)
	if err != nil {
		return err
	}
	if id.Client != "" {
		defer a.streamEnded(r, id)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	out := pusher{w: w, controller: http.NewResponseController(w)}
	for checked := a.Config(); err == nil && out.push(frames) == nil; {
		frames, err = stream.Next(ctx)
		// A reload may have revoked the reader's token, or changed its scope.
		if current := a.Config(); err == nil && current != checked {
			checked = current
			if token, err := a.authorize(r, tokenOf(r).Role); err != nil || !slices.Equal(token.Match, scopeOf(r)) {
				break
			}
		}
	}
	return nil // the reply has begun, so ending it is all that is left
}

// streamEnded tells the fleet that a client has left, unless it is this replica that is leaving.
func (a *API) streamEnded(r *http.Request, id wire.StreamID) {
	if a.Closing.Err() == nil {
		departure := store.Departure{Client: id.Client, Stream: id.Number}
		a.Reports.Depart(departure)
		_ = a.Store.Announce(context.WithoutCancel(r.Context()), departure) // failing that, its place lapses by itself
	}
}

type pusher struct {
	w          http.ResponseWriter
	controller *http.ResponseController
	renewed    time.Time
}

// push renews the deadline only about as often as a heartbeat, to keep timers off the path of a change.
func (p *pusher) push(frames []byte) error {
	if time.Since(p.renewed) > time.Second {
		p.renewed = time.Now()
		if err := p.controller.SetWriteDeadline(p.renewed.Add(writeTimeout)); err != nil {
			return err
		}
	}
	_, err := p.w.Write(frames)
	return errors.Join(err, p.controller.Flush())
}

// Streams returns the number of open streams.
func (a *API) Streams() int64 { return a.streams.Load() }
