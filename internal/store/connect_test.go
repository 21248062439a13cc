package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func open(t *testing.T, address Address) *Store {
	s, err := Open(address, Options{})
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	return s
}

func tlsRedis(t *testing.T) Address {
	cert, key := Certificate(t)
	addr := FreeAddr(t)
	StartRedis(t, "tls-port "+Port(addr), "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert)
	Eventually(t, "Redis listens for TLS", func() bool { return Listening(addr) })
	return Address{URL: "rediss://" + addr, CAFile: cert, CertFile: cert, KeyFile: key}
}

func TestEveryKindOfRedis(t *testing.T) {
	t.Parallel()
	user := "ACL SETUSER app on >s3cret " + documentedRights(t)
	asUser := func(url string, nodes ...*Redis) Address {
		for _, node := range nodes {
			node.Run(user)
		}
		return Address{URL: strings.Replace(url, "://", "://app:s3cret@", 1)}
	}
	for name, start := range map[string]func(*testing.T) Address{
		"password and database": func(t *testing.T) Address {
			return Address{URL: "redis://:s3cret%2F@" + StartRedis(t, "requirepass s3cret/").Addr + "/3"}
		},
		"ACL user": func(t *testing.T) Address { r := StartRedis(t); return asUser(r.URL(), r) },
		"TLS":      tlsRedis,
		"Sentinel": func(t *testing.T) Address {
			_, master, _ := StartSentinel(t)
			sentinel := StartRedis(t, "sentinel monitor main 127.0.0.1 "+Port(master.Addr)+" 1", "requirepass other")
			return asUser("redis+sentinel://"+sentinel.Addr+"/main/1?sentinel_password=other", master)
		},
		"Cluster": func(t *testing.T) Address { url, nodes := StartCluster(t, false); return asUser(url, nodes...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ctx := open(t, start(t)), t.Context()
			Equal(t, "the description holds the password", strings.Contains(s.String(), "s3cret"), false)
			warnings, err := s.Check(ctx)
			Must(t, err)
			Equal(t, "warnings", len(warnings), 0)
			feed, err := s.Subscribe(ctx)
			Must(t, err)
			defer feed.Close()
			for i := range 30 {
				report := calls("a", 0, 20)
				report.Name = fmt.Sprint("dep", i)
				Must(t, s.Report(ctx, []state.Report{report}, 0)[0].Err)
				_, err = s.Force(ctx, Target{Name: report.Name}, state.Closed, 0)
				Must(t, err)
			}
			// A cluster may deliver the heartbeat of Check after the subscription began.
			for views := 0; views < 60; {
				message, err := feed.Next(ctx)
				if Must(t, err); message.View != nil {
					views++
				}
			}
			names, err := s.AllNames(ctx)
			Must(t, err)
			breakers, err := s.Summaries(ctx, names)
			Must(t, err)
			Equal(t, "breakers listed", len(breakers), 30)
		})
	}
}

func TestCheckNamesWhatWouldFailLater(t *testing.T) {
	t.Parallel()
	r := StartRedis(t, "maxmemory-policy allkeys-lru", "user mute on >s3cret ~* resetchannels +@all", "user deaf on >s3cret ~* &* +@all -publish")
	warnings, err := open(t, Address{URL: r.URL()}).Check(t.Context())
	Must(t, err)
	Contains(t, fmt.Sprint(warnings), "allkeys-lru", "noeviction")

	secure := tlsRedis(t)
	sentinel := StartRedis(t, "sentinel monitor main 127.0.0.1 "+Port(r.Addr)+" 1")
	for address, advice := range map[Address]string{
		{URL: "redis://mute:s3cret@" + r.Addr}:  "the channels &breakerd:default:*",
		{URL: "redis://deaf:s3cret@" + r.Addr}:  "the channels &breakerd:default:*",
		{URL: "redis://mute:s3cret2@" + r.Addr}: "check the user and password",
		{URL: "redis+cluster://" + r.Addr}:      "this is not a cluster",
		{URL: sentinel.URL()}:                   "use redis+sentinel://",
		{URL: secure.URL}:                       "check --redis-ca",
		{URL: StartRedis(t, "cluster-enabled yes", "cluster-port "+Port(FreeAddr(t))).URL()}: "use redis+cluster://",
	} {
		_, err := open(t, address).Check(t.Context())
		ErrorContains(t, err, advice)
		Equal(t, "it stops the start", errors.Is(err, ErrMisconfigured), true)
		Equal(t, "the error holds the password", strings.Contains(err.Error(), "s3cret"), false)
	}
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for url, advice := range map[string]string{
		"redis://:s3cret/x@host":           "percent-encoded",
		"redis://:s3cret%zz@host":          "percent-encoded",
		"redis://:12#s3cret@host":          "percent-encoded",
		"127.0.0.1:6379":                   "redis://127.0.0.1:6379",
		"http://:s3cret@host":              "the scheme",
		"redis+sentinel://:s3cret@host":    "name the master",
		"redis+cluster://:s3cret@host/1":   "only database 0",
		"redis://host?password=s3cret":     `no parameter "password"`,
		"redis://:s3cret@host?addr=host:1": `no parameter "addr"`,
	} {
		_, err := Open(Address{URL: url}, Options{})
		ErrorContains(t, err, advice)
		Equal(t, "the error holds the password", strings.Contains(err.Error(), "s3cret"), false)
	}
}
