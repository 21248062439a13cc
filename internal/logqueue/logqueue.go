// Package logqueue keeps a log that is slow, full or closed from holding up the program that writes to it.
package logqueue

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueued bounds the bytes that wait for the destination.
	maxQueued = 1 << 20
	// flushTimeout is how long Close waits for the destination.
	flushTimeout = time.Second
)

// Writer queues each write as one line, and drops the lines that do not fit
// or that the destination refuses. It is safe for concurrent use.
type Writer struct {
	wake    chan struct{}
	done    chan struct{}
	dropped atomic.Int64

	mu     sync.Mutex
	lines  [][]byte
	queued int
	closed bool
}

// New starts copying to out. Once out takes lines again after some were
// dropped, resumed is told how many; it may write to the Writer.
func New(out io.Writer, resumed func(dropped int64)) *Writer {
	w := &Writer{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.copyTo(out, resumed)
	return w
}

// Write never waits and never fails.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.queued+len(line) > maxQueued {
		w.dropped.Add(1)
		return len(line), nil
	}
	w.lines, w.queued = append(w.lines, bytes.Clone(line)), w.queued+len(line)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

// Dropped returns how many lines have been lost.
func (w *Writer) Dropped() int64 { return w.dropped.Load() }

// Close gives the queued lines a second to be written. Call it once.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	close(w.wake)
	w.mu.Unlock()
	select {
	case <-w.done:
	case <-time.After(flushTimeout):
	}
}

func (w *Writer) copyTo(out io.Writer, resumed func(dropped int64)) {
	defer close(w.done)
	var announced int64
	for range w.wake {
		w.mu.Lock()
		lines := w.lines
		w.lines = nil
		w.mu.Unlock()
		working := false
		for _, line := range lines {
			_, err := out.Write(line)
			if working = err == nil; !working {
				w.dropped.Add(1)
			}
			w.mu.Lock()
			w.queued -= len(line)
			w.mu.Unlock()
		}
		if dropped := w.Dropped(); working && dropped > announced {
			resumed(dropped - announced)
			announced = dropped
		}
	}
}
