package test

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/creack/pty"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// atTerminal runs the CLI until it asks, and returns a function that answers and gives all that it printed.
func atTerminal(t *testing.T, s *replica, args ...string) (answer func(string) string) {
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--server", s.URL)...)
	terminal, err := pty.Start(cmd)
	Must(t, err)
	var screen Output
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(&screen, terminal) // it ends in an error when the program does
		_, _ = cmd.Wait(), terminal.Close()
	}()
	Eventually(t, "the CLI asks", func() bool { return strings.Contains(screen.String(), "[y/N]") })
	return func(text string) string {
		_, err := terminal.WriteString(text)
		Must(t, err)
		<-ended
		return screen.String()
	}
}

func TestTheCLIAsksAtATerminalAndActsOnlyOnWhatItShowed(t *testing.T) {
	quick(t)
	s := newReplica(t).start()
	for _, name := range []string{"web:a", "web:b"} {
		s.Change("POST", name+"/outcomes", `{"outcome":"success"}`)
	}
	for _, no := range []string{"\n", "\x03"} {
		Contains(t, atTerminal(t, s, "force-open", "web:*", "--reason", "r")(no), "web:a", "Force open 2 breakers on", "nothing was changed")
	}
	Contains(t, atTerminal(t, s, "force-open", "web:*", "--standing", "--reason", "r")("n\n"), "and any that appear later")
	Equal(t, "history", s.Causes("web:a"), "")

	answer := atTerminal(t, s, "force-closed", "web:*", "--reason", "r")
	s.Change("PUT", "web:b/override", `{"state":"open","actor":"bob","reason":"emergency"}`)
	Contains(t, answer("Y\n"), "Done for 1 of 2", "forced open for 1h by bob: emergency")
	Contains(t, atTerminal(t, s, "release", "web:b")("yes\n"), "web:b, now forced open by bob: emergency", "Done for 1 of 1")
}

func TestAStandingOverrideOnVeryManyBreakersStallsNothingAndIsLoggedOnce(t *testing.T) {
	quick(t)
	store, count := StartRedis(t), size(2000, 49_000)
	s := newReplica(t, "--redis", store.URL()).start()
	s.Change("POST", "model/outcomes", `{"outcome":"success"}`)
	for first := 0; first < count; first += 1000 {
		Must(t, store.Eval(t.Context(), `for i = ARGV[1], ARGV[1] + 999 do
			redis.call('COPY', 'breakerd:default:b:model', 'breakerd:default:b:webhooks:' .. i)
			redis.call('ZADD', 'breakerd:default:index', 0, 'webhooks:' .. i)
		end return 1`, nil, first).Err())
	}
	bystander := Join(1, client.Policy{}, s.Service)[0]
	var slowest time.Duration
	// The last name in the index is the last to be reached.
	await := func(want string) {
		began := time.Now()
		Eventually(t, "the last breaker is "+want, func() bool {
			asked := time.Now()
			stored := store.HGet(t.Context(), "breakerd:default:b:webhooks:999", "state").Val()
			slowest = max(slowest, time.Since(asked))
			Must(t, bystander.Return(nil))
			return stored == want
		})
		t.Logf("%d breakers were %s after %s; Redis's slowest answer meanwhile took %s", count, want, time.Since(began), slowest)
	}
	o := s.Stand(`"match":"webhooks:*","state":"open"`)
	Equal(t, "breakers listed as forced at once", Do[protocol.List](s.Service, "GET", "/v1/breakers?order=worst&limit=1", "").Totals.Forced, count)
	await("open")
	Do[protocol.Standing](s.Service, "DELETE", "/v1/overrides/"+o.ID, "")
	await("half_open")
	Equal(t, "log lines about them", strings.Count(s.String(), "webhooks:"), 2)
	Equal(t, "the store was lost", strings.Contains(s.String(), "level=ERROR"), false)
	if *long && slowest > longestWait {
		t.Errorf("Redis took %s to answer", slowest)
	}
}

func TestAStandingOverrideSurvivesAKillAndItsLossIsReported(t *testing.T) {
	quick(t)
	embedded := newReplica(t).start()
	o := embedded.Stand(`"match":"web*","state":"open"`)
	embedded.Kill()
	Equal(t, "the override of a new name", embedded.start().Change("POST", "web/outcomes", `{"outcome":"success"}`).Override.Standing, o.ID)

	store := StartRedis(t)
	s := newReplica(t, "--redis", store.URL()).start()
	instance := Join(1, client.Policy{}, s.Service)[0]
	s.Stand(`"match":"d*","state":"open","actor":"alice"`)
	Eventually(t, "the replica has applied it", func() bool { return s.Metric(`circuit_breaker_forced{name="dep"}`) == 1 })
	store.Run("FLUSHALL")
	instance.AwaitState(client.Closed)
	Eventually(t, "the loss is logged", func() bool { return strings.Contains(s.String(), "the store has lost a standing override") })
	Equal(t, "overrides lost", s.Metric("breakerd_overrides_lost_total"), 1)
}

func TestALargeBackupSavedByPowerShellIsImportedInParts(t *testing.T) {
	quick(t)
	s := newReplica(t, "--redis", StartRedis(t).URL()).start()
	file := protocol.Backup{Format: 1, Namespace: "default", Standing: []protocol.BackupStanding{}}
	for i := range size(1500, 50_000) {
		o := protocol.BackupOverride{State: state.Open, Forever: true, Signature: protocol.Signature{Actor: "alice", Reason: strings.Repeat("é", size(400, 20))}}
		file.Breakers = append(file.Breakers, protocol.BackupBreaker{Name: fmt.Sprint("dep", i), Override: &o})
	}
	var saved bytes.Buffer
	for _, unit := range utf16.Encode([]rune("\ufeff" + string(wire.JSON(file)) + "\r\n")) {
		saved.Write([]byte{byte(unit), byte(unit >> 8)})
	}
	path := write(t, t.TempDir(), "backup.json", saved.String())
	Contains(t, run(t, "", nil, binary, "import", path, "--server", s.URL), fmt.Sprintf("restored %d.", len(file.Breakers)))
	Equal(t, "overrides exported again", strings.Count(run(t, "", nil, binary, "export", "--server", s.URL), `"actor": "alice"`), len(file.Breakers))
}
