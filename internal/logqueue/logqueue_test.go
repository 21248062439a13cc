package logqueue

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestEveryLineIsWrittenOrCountedAndTheGapIsAnnounced(t *testing.T) {
	reader, stalled := io.Pipe()
	defer reader.Close()
	var announced atomic.Int64
	w := New(stalled, func(dropped int64) { announced.Add(dropped) })
	defer w.Close()
	const lineLength, surplus = 1024, 7
	for range maxQueued/lineLength + surplus {
		_, err := io.WriteString(w, strings.Repeat("x", lineLength))
		Must(t, err)
	}
	Equal(t, "dropped", w.Dropped(), surplus)

	_, err := io.CopyN(io.Discard, reader, maxQueued)
	Must(t, err)
	Eventually(t, "the gap is announced", func() bool { return announced.Load() == surplus })
}

func TestCloseWritesWhatIsQueuedInOrder(t *testing.T) {
	var out Output
	w := New(&out, func(int64) { t.Error("a gap was announced") })
	for _, line := range []string{"a\n", "b\n", "c\n"} {
		_, err := io.WriteString(w, line)
		Must(t, err)
	}
	w.Close()
	Equal(t, "the log", out.String(), "a\nb\nc\n")
}
