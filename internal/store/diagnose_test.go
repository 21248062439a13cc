package store

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func documentedRights(t *testing.T) string {
	page, err := os.ReadFile("../../docs/redis.md")
	Must(t, err)
	rights := regexp.MustCompile(`(?m)^~breakerd:.*`).Find(page)
	Equal(t, "the page gives an ACL", rights != nil, true)
	return string(rights)
}

// useEverything runs each kind of command that a replica sends.
func useEverything(t *testing.T, s *Store) {
	ctx, dep := t.Context(), Target{Name: "dep"}
	must := func(_ *Breaker, err error) { t.Helper(); Must(t, err) }
	_, err := s.Check(ctx)
	Must(t, err)
	_, _, err = s.Permit(ctx, state.PermitRequest{Breaker: "dep", Instance: "a", ID: NewID()})
	Must(t, err)
	must(s.Outcome(ctx, calls("a", 0, 20)))
	must(s.Force(ctx, dep, state.Open, 0))
	must(s.Release(ctx, dep))
	must(s.Edit(ctx, dep, patch(t, "probes=2"), false))
	must(s.Reset(ctx, dep))
	must(s.Get(ctx, "dep"))
	names, err := s.AllNames(ctx)
	Must(t, err)
	Equal(t, "names", strings.Join(names, " "), "dep")
	_, err = s.AuditVersions(ctx, names)
	Must(t, err)
	must(s.Delete(ctx, Target{Name: "dep"}))
}

// oneNodeCluster starts a cluster whose only node holds every slot, and announces its address.
func oneNodeCluster(t *testing.T, config ...string) *Redis {
	node := StartRedis(t, append(config, "cluster-enabled yes", "cluster-port "+Port(FreeAddr(t)), "cluster-announce-ip 127.0.0.1")...)
	node.Run("CLUSTER ADDSLOTSRANGE 0 16383")
	Eventually(t, "the cluster is up", func() bool { return node.Says("CLUSTER INFO", "cluster_state:ok") })
	return node
}

func TestTheDocumentedACLIsEnoughAndAllowsNothingDangerous(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(*testing.T) *Redis{
		"redis":         func(t *testing.T) *Redis { return StartRedis(t) },
		"redis+cluster": func(t *testing.T) *Redis { return oneNodeCluster(t) },
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			r.Run("ACL SETUSER app on >s3cret " + documentedRights(t))
			useEverything(t, open(t, Address{URL: scheme + "://app:s3cret@" + r.Addr}))
			for _, denial := range r.ACLLog(t.Context(), 10).Val() {
				t.Errorf("the ACL denied %s", denial.Object)
			}

			app := redis.NewClient(&redis.Options{Addr: r.Addr, Username: "app", Password: "s3cret"})
			defer app.Close()
			ctx := t.Context()
			for _, command := range []redis.Cmder{
				app.FlushAll(ctx), app.FlushDB(ctx), app.Keys(ctx, "*"), app.ScriptFlush(ctx), app.ClientKillByFilter(ctx, "TYPE", "pubsub"),
				app.ConfigSet(ctx, "maxmemory", "1"), app.Get(ctx, "another:key"),
			} {
				ErrorContains(t, command.Err(), "NOPERM")
			}
		})
	}
}

// Redis 6.0 has ZRANGE, but not the form of it that pages by name.
func TestItNeedsNoZRANGE(t *testing.T) {
	t.Parallel()
	useEverything(t, open(t, Address{URL: StartRedis(t, `rename-command ZRANGE ""`).URL()}))
}

func TestATLSClusterMayAnnounceAddressesUnderAHostsCertificate(t *testing.T) {
	t.Parallel()
	cert, key := Certificate(t, "localhost")
	port := Port(FreeAddr(t))
	oneNodeCluster(t, "tls-port "+port, "tls-cluster yes", "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert, "tls-auth-clients no")
	address := Address{URL: "rediss+cluster://localhost:" + port, CAFile: cert}
	_, err := open(t, address).Check(t.Context())
	ErrorContains(t, err, ErrMisconfigured.Error(), "--redis-server-name")
	address.ServerName = "localhost"
	useEverything(t, open(t, address))
}

func TestAPlusInASentinelsPasswordIsAPlus(t *testing.T) {
	t.Parallel()
	sentinel := StartRedis(t, "sentinel monitor main 127.0.0.1 "+Port(StartRedis(t).Addr)+" 1", "requirepass a+b&c")
	useEverything(t, open(t, Address{URL: "redis+sentinel://" + sentinel.Addr + "/main?sentinel_password=a+b%26c"}))
	for _, password := range []string{"a&s3cret", "a;s3cret", "a%s3cret"} {
		_, err := Open(Address{URL: "redis+sentinel://host/main?sentinel_password=" + password}, Options{})
		ErrorContains(t, err, "percent-encoded")
		Equal(t, "the error holds the password", strings.Contains(err.Error(), "s3cret"), false)
	}
}

// Some managed services answer so to TIME. Redis does to any command that it keeps from scripts.
func TestACommandThatScriptsMayNotCallIsNamed(t *testing.T) {
	t.Parallel()
	r := StartRedis(t, `rename-command TIME ""`, "rename-command SAVE TIME")
	_, err := open(t, Address{URL: r.URL()}).Check(t.Context())
	ErrorContains(t, err, "must be allowed to call TIME", "not allowed from script")
	Equal(t, "it stops the start", errors.Is(err, ErrMisconfigured), true)
}

func TestWhatCannotPassByItselfIsNamed(t *testing.T) {
	t.Parallel()
	r := StartRedis(t)
	without := func(command string) string { return StartRedis(t, "rename-command "+command+` ""`).URL() }
	wrongMaster := "redis+sentinel://" + StartRedis(t, "sentinel monitor main 127.0.0.1 "+Port(r.Addr)+" 1").Addr + "/mian"
	for url, advice := range map[string]string{
		wrongMaster:          `no master named "mian"`,
		r.URL() + "/16":      "no database 16",
		without("EVAL"):      "disabled or renamed",
		without("EVALSHA"):   "disabled or renamed",
		without("PUBLISH"):   "disabled or renamed",
		without("SUBSCRIBE"): "disabled or renamed",
		"redis://:s3cret@" + StartRedis(t, `rename-command AUTH ""`, `rename-command HELLO ""`).Addr: "disabled or renamed",
	} {
		_, err := open(t, Address{URL: url}).Check(t.Context())
		ErrorContains(t, err, advice)
		Equal(t, "it stops the start", errors.Is(err, ErrMisconfigured), true)
		Equal(t, "the error holds the password", strings.Contains(err.Error(), "s3cret"), false)
	}
	_, err := open(t, Address{URL: wrongMaster}).AllNames(t.Context())
	ErrorContains(t, err, `no master named "mian"`)
}
