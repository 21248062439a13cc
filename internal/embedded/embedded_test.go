package embedded

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/timelog"
)

const startOfTime = 1_800_000_000_000

func openAt(t *testing.T, dir string, now int64) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir, store.Options{Clock: func() int64 { return now }})
	Must(t, err)
	return s
}

func TestALogThatGrowsWhileItIsSavedIsKeptWhole(t *testing.T) {
	const count = 200
	dir := t.TempDir()
	s := openAt(t, dir, startOfTime)
	saved := make(chan error)
	for i := range count {
		if i%20 == 1 {
			go func() { saved <- s.files.historyFile.saver.save() }()
		}
		Must(t, timelog.New(s.Store, "test", count, time.Hour).Add(t.Context(), map[string]int64{fmt.Sprint(i): s.Now()}))
		if i%20 == 19 {
			Must(t, <-saved)
		}
	}
	Must(t, s.Close())

	s = openAt(t, dir, startOfTime)
	defer s.Close()
	kept := 0
	Must(t, timelog.New(s.Store, "test", count, time.Hour).Walk(t.Context(), s.Now(), 0, func(string) bool { kept++; return true }))
	Equal(t, "entries after a restart", kept, count)
}

func TestFormat1OpensInADataDirectory(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS("../store/testdata/format1")))
	s := openAt(t, dir, startOfTime+60_000)
	defer s.Close()
	for name, want := range map[string]string{
		"stripe:charge": fmt.Sprint("open ", startOfTime+time.Hour.Milliseconds(), " {}"),
		"search":        `closed 0 {"failure_percent":30,"backoff":1.5,"shadow":true}`,
	} {
		b, err := s.Get(t.Context(), name)
		Must(t, err)
		live, _ := json.Marshal(b.Live)
		Equal(t, name, fmt.Sprintf("%s %d %s", b.State, b.EndsAt, live), want)
		Equal(t, "note", b.Note, state.Note{Actor: "on-call", Token: "ops", Reason: "maintenance | café"})
	}
}
