package server_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/embedded"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

// The README in this directory says what the samples hold.
const samples = "../store/testdata/release2"

// upgradedAt is just after the samples were taken.
var upgradedAt = time.Date(2026, 12, 31, 8, 43, 16, 0, time.UTC)

func readSample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join(samples, name))
	Must(t, err)
	return data
}

// upgrade starts a replica with the samples' config file and a receiver that works, on a clock that runs on from their time.
func upgrade(t *testing.T, opts server.Options) (Service, *Inbox) {
	inbox, began := NewInbox(t), time.Now()
	opts.Store.Clock = func() int64 { return upgradedAt.Add(time.Since(began)).UnixMilli() }
	opts.ConfigFile = filepath.Join(t.TempDir(), "breakerd.yaml")
	config := fmt.Sprintf("policies: {'window-*': {failure_percent: 40}}\nnotify: [{name: audit, format: webhook, url: %q, after: 0s}]", inbox.URL)
	Must(t, os.WriteFile(opts.ConfigFile, []byte(config), 0o600))
	return Start(t, opts).Service, inbox
}

// sampleRedis starts a Redis that holds the sample.
func sampleRedis(t *testing.T) store.Address {
	var dump struct {
		Hashes     map[string]map[string]string  `json:"hashes"`
		ScoredSets map[string]map[string]float64 `json:"scored_sets"`
	}
	Must(t, json.Unmarshal(readSample(t, "redis.json"), &dump))
	r := StartRedis(t)
	for key, fields := range dump.Hashes {
		Must(t, r.HSet(t.Context(), key, fields).Err())
	}
	for key, members := range dump.ScoredSets {
		for member, score := range members {
			Must(t, r.ZAdd(t.Context(), key, redis.Z{Member: member, Score: score}).Err())
		}
	}
	return store.Address{URL: r.URL()}
}

func TestTheLastReleasesRedisOpensWhole(t *testing.T) {
	t.Parallel()
	s, inbox := upgrade(t, server.Options{Redis: sampleRedis(t)})
	expectCircuits(t, s)
	Equal(t, "the state of adaptive-outage", s.Change("GET", "adaptive-outage", "").State, state.Open)
	for _, name := range []string{"window-open", "no-policy", "adaptive-outage", "adaptive-overload", "adaptive-healthy"} {
		Equal(t, "members of "+name, s.Change("GET", name, "").Members.Count, 3)
	}
	window := s.Change("GET", "window-open", "")
	Equal(t, "the cooldown in code", state.Resolve(window.Policy)[state.Cooldown], 600_000)
	Equal(t, "the file's failure_percent", state.Resolve(window.Policy)[state.FailurePercent], 40)
	Equal(t, "the learned hang limit", s.Change("GET", "adaptive-healthy", "").Adaptive.HangAfter, 1000)
	expectOperatorsWork(t, s)
	expectIncidentsAndNotifications(t, s, inbox)
}

func TestTheLastReleasesDataDirectoryOpensWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS(samples)))
	s, inbox := upgrade(t, server.Options{DataDir: dir})
	expectCircuits(t, s)
	Equal(t, "the state of adaptive-outage", s.Change("GET", "adaptive-outage", "").State, state.Open)
	expectOperatorsWork(t, s)
	expectIncidentsAndNotifications(t, s, inbox)
}

func TestTheLastReleasesExportIsImportedWhole(t *testing.T) {
	t.Parallel()
	s, _ := upgrade(t, server.Options{})
	Do[protocol.ImportResult](s, "POST", "/v1/import", string(readSample(t, "export.json")))
	expectOperatorsWork(t, s)
}

func expectCircuits(t *testing.T, s Service) {
	t.Helper()
	for name, want := range map[string]state.State{
		"window-open": state.Open, "no-policy": state.Open, "adaptive-overload": state.HalfOpen,
		"recovered": state.Closed, "stripe:charge": state.Open, "search": state.Closed, "mail:send": state.Open,
	} {
		b := s.Change("GET", name, "")
		Equal(t, "the state of "+name, b.State, want)
		if want != state.Closed && (b.DownSince == nil || b.Trip == nil) {
			t.Errorf("%s has lost the start of its outage: down since %v, by %v", name, b.DownSince, b.Trip)
		}
	}
	for name, want := range map[string]string{
		"window-open": "failure_percent", "stripe:charge": "forced", "search": "forced policy_edited", "mail:send": "reset forced",
	} {
		Equal(t, "the history of "+name, s.Causes(name), want)
	}
}

func expectOperatorsWork(t *testing.T, s Service) {
	t.Helper()
	backup := Do[protocol.Backup](s, "GET", "/v1/export", "")
	var standing, breakers []string
	for _, o := range backup.Standing {
		standing = append(standing, fmt.Sprint(o.Match, " ", o.State, " until ", o.ExpiresAt.Format(time.TimeOnly), " by ", o.Actor))
	}
	slices.Sort(standing)
	Equal(t, "standing overrides", strings.Join(standing, "; "), "batch:* open until 12:42:52 by on-call; mail:* open until 10:42:52 by on-call")
	for _, b := range backup.Breakers {
		breakers = append(breakers, b.Name)
	}
	Equal(t, "breakers that operators changed", strings.Join(breakers, " "), "search stripe:charge")
	Contains(t, string(wire.JSON(backup.Breakers[0])), `"state":"closed","forever":true`, `"actor":"on-call","reason":"maintenance | café"`,
		`"policy":{"failure_percent":30,"backoff":1.5,"shadow":true}`, `"actor":"on-call","reason":"tuning"`)
	Contains(t, string(wire.JSON(backup.Breakers[1])), `"state":"open","expires_at":"2026-12-31T09:42:52`, `"actor":"on-call","reason":"maintenance | café"`)
}

func expectIncidentsAndNotifications(t *testing.T, s Service, inbox *Inbox) {
	t.Helper()
	var ongoing, ended []string
	incidents := Do[protocol.Incidents](s, "GET", "/v1/incidents", "").Incidents
	incidents = slices.DeleteFunc(incidents, func(i protocol.Incident) bool { return !i.StartedAt.Before(upgradedAt) })
	for _, i := range incidents {
		if i.EndedAt == nil {
			ongoing = append(ongoing, i.Breaker)
		} else {
			ended = append(ended, i.Breaker)
		}
	}
	slices.Sort(ongoing)
	Equal(t, "ongoing incidents", strings.Join(ongoing, " "), "adaptive-outage adaptive-overload no-policy stripe:charge window-open")
	Equal(t, "incidents that have ended", strings.Join(ended, " "), "recovered")

	unsent := []string{`"type":"incident.ended"`, `"type":"override.changed"`, "mail:*", "batch:*", "legacy:*"}
	for _, i := range incidents {
		if i.Breaker != "stripe:charge" { // an override is announced in place of the incident that it causes
			unsent = append(unsent, i.ID)
		}
	}
	for _, text := range unsent {
		Eventually(t, "the receiver is told of "+text, func() bool {
			return slices.ContainsFunc(inbox.Letters(), func(l Letter) bool { return strings.Contains(l.Body, text) })
		})
	}
}

// The directory's two files are replaced one after the other, and a crash can leave half of the next.
func TestAnInterruptedUpgradeOfADataDirectoryIsFinished(t *testing.T) {
	t.Parallel()
	upgraded := t.TempDir()
	Must(t, os.CopyFS(upgraded, os.DirFS(samples)))
	first, err := embedded.Open(t.Context(), upgraded, store.Options{Clock: upgradedAt.UnixMilli})
	Must(t, err)
	_, err = embedded.Open(t.Context(), upgraded, store.Options{})
	ErrorContains(t, err, "another breakerd is using")
	Must(t, first.Close())
	for _, replaced := range []string{"default.json", "default.history"} {
		dir := t.TempDir()
		Must(t, os.CopyFS(dir, os.DirFS(samples)))
		data, err := os.ReadFile(filepath.Join(upgraded, replaced))
		Must(t, err)
		var file struct{ Format int }
		Must(t, json.Unmarshal(data, &file))
		Equal(t, "the format of "+replaced, file.Format, 2)
		Must(t, os.WriteFile(filepath.Join(dir, replaced), data, 0o600))
		Must(t, os.WriteFile(filepath.Join(dir, "default.history.next"), data[:len(data)/2], 0o600))
		s, inbox := upgrade(t, server.Options{DataDir: dir})
		expectCircuits(t, s)
		expectOperatorsWork(t, s)
		expectIncidentsAndNotifications(t, s, inbox)
	}
}
