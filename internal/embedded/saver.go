package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// saveTimeout is how long a write may take before the disk counts as failing.
	saveTimeout = 3 * time.Second
	saveRetry   = time.Second
)

var errSlowDisk = fmt.Errorf("the disk has not answered for %s", saveTimeout)

// saver runs one write at a time on a goroutine of its own, and repeats a failed
// one. So a disk that is full or hung holds nobody for long, and catches up later.
type saver struct {
	write func() error
	log   *slog.Logger
	wake  chan struct{}
	stop  chan struct{}
	done  chan struct{}

	mu sync.Mutex
	// next is the write that has yet to begin, and so will hold every change made until now.
	next *attempt
	// hung is closed for as long as a write is overdue.
	hung    chan struct{}
	failure error
}

type attempt struct {
	done chan struct{}
	err  error
}

func startSaver(write func() error, log *slog.Logger) *saver {
	s := &saver{
		write: write, log: log, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
		next: &attempt{done: make(chan struct{})}, hung: make(chan struct{}),
	}
	go s.run()
	return s
}

// save asks for a write, and waits for its result unless the disk hangs.
func (s *saver) save() error {
	s.mu.Lock()
	next, hung := s.next, s.hung
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	select {
	case <-next.done:
		return next.err
	case <-hung:
		return errSlowDisk
	case <-s.done:
		return errors.New("the store is closed")
	}
}

func (s *saver) failing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure != nil
}

// close stops retrying, and waits for a write that is under way unless it hangs.
func (s *saver) close() {
	close(s.stop)
	s.mu.Lock()
	hung := s.hung
	s.mu.Unlock()
	select {
	case <-s.done:
	case <-hung:
	}
}

func (s *saver) run() {
	defer close(s.done)
	for {
		var retry <-chan time.Time
		if s.failing() {
			retry = time.After(saveRetry)
		}
		select {
		case <-s.stop:
			return
		case <-s.wake:
		case <-retry:
		}
		s.mu.Lock()
		current := s.next
		s.next = &attempt{done: make(chan struct{})}
		s.mu.Unlock()
		current.err = s.writeWatched()
		s.setFailure(current.err)
		close(current.done)
	}
}

func (s *saver) writeWatched() error {
	result := make(chan error, 1)
	go func() { result <- s.write() }()
	select {
	case err := <-result:
		return err
	case <-time.After(saveTimeout):
	}
	s.setFailure(errSlowDisk)
	close(s.hung)
	err := <-result
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hung = make(chan struct{})
	return err
}

func (s *saver) setFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.failure == nil {
		s.log.Error("the data directory cannot be written; changes take effect, but a restart would undo them until it can", "error", err)
	} else if err == nil && s.failure != nil {
		s.log.Info("the data directory has caught up")
	}
	s.failure = err
}
