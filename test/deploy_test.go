package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestTheAlertRules(t *testing.T) {
	Costly(t)
	quick(t)
	Contains(t, run(t, "../deploy/prometheus", nil, "promtool", "test", "rules", "rules_test.yaml", "outages_test.yaml"), "SUCCESS")
}

func TestEveryAlertIsDocumented(t *testing.T) {
	quick(t)
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/prometheus/rules.yaml"), -1) {
		Contains(t, read(t, "docs/runbook.md"), "`"+match[1]+"`")
	}
}

func TestTheAlertmanagerExample(t *testing.T) {
	quick(t)
	const file = "deploy/prometheus/alertmanager.yaml"
	Contains(t, run(t, "..", nil, "amtool", "check-config", file), "SUCCESS")
	for severity, receivers := range map[string]string{"page": "on-call,chat", "warning": "chat"} {
		Contains(t, run(t, "..", nil, "amtool", "config", "routes", "test", "--config.file", file, "--verify.receivers", receivers, "severity="+severity), receivers)
	}
}

func TestTheExampleConfigIsValid(t *testing.T) {
	quick(t)
	Contains(t, run(t, "../deploy", nil, binary, "check-config", "breakerd.example.yaml"), "is valid")
}

func shippedQueries(t *testing.T) []string {
	var grafana struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	Must(t, json.Unmarshal([]byte(read(t, "deploy/grafana/dashboard.json")), &grafana))
	queries := []string{snippet(t, "docs/monitoring.md", "promql", "2 *", "")}
	variables := strings.NewReplacer("$job", "demo", "$name", ".*", "$__rate_interval", "1m")
	for _, panel := range grafana.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	// The rules' own tests make up their series, so they would not notice a misspelt one.
	// Nor would a panel that has a fallback.
	series := regexp.MustCompile(`[ (]((?:circuit_breaker|breakerd)_\w+)`)
	for _, match := range series.FindAllStringSubmatch(read(t, "deploy/prometheus/rules.yaml")+strings.Join(queries, " "), -1) {
		queries = append(queries, match[1])
	}
	return queries
}

func TestEveryShippedQueryFindsDataInTheDemo(t *testing.T) {
	Costly(t)
	quick(t)
	dir, demoAddr, prometheusAddr := t.TempDir(), FreeAddr(t), FreeAddr(t)
	// The demo has no receivers, so a replica beside it gives their series.
	notify := write(t, dir, "breakerd.yaml", fmt.Sprintf("notify: [{name: audit, format: webhook, url: %q}]", NewInbox(t).URL))
	config := write(t, dir, "prometheus.yml", fmt.Sprintf(
		"scrape_configs: [{job_name: demo, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}]", demoAddr, newReplica(t, "--config", notify).start().Addr))
	Command(t, Program(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", prometheusAddr).Start()
	Command(t, binary, "demo", "--for", "2m", "--listen", demoAddr).Start()
	demo, prometheus := At(t, "http://"+demoAddr), At(t, "http://"+prometheusAddr)
	demo.AwaitReady()
	// The demo has no override, shadow, quota, hang or leased probe of its own. It keeps its store busy, so a change may answer 503.
	for _, change := range [][3]string{
		{"PUT", "mail/override?create=true", `{"state":"open","reason":"test","duration":"1h"}`},
		{"PATCH", "trial/policy?create=true", `{"shadow":true,"failure_count":1,"quorum_percent":0,"cooldown":"100ms","backoff":1}`},
		{"PATCH", "geocoder/policy?create=true", `{"rate_limit":"20/s"}`},
		{"POST", "trial/outcomes", `{"outcome":"failure"}`},
	} {
		Eventually(t, change[1]+" is taken", func() bool {
			status, _ := demo.Try(change[0], "/v1/breakers/"+change[1], change[2])
			return status/100 == 2
		})
	}
	hung := NewInstance(t, "web", client.Policy{Window: 3 * time.Second}, demo.URL)
	hung.AwaitConnected(true)
	Must(t, hung.Return(nil))
	for range 5 {
		go func() { _ = hung.Do(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return nil }) }()
	}

	queries, sequence := shippedQueries(t), 0
	defer func() { Equal(t, "queries without data", strings.Join(queries, "\n"), "") }()
	Eventually(t, "each query has found data", func() bool {
		// One instance of three is locally open, and a vote lasts only while it is repeated.
		sequence++
		for i, counts := range []string{`"started":1,"successes":1`, `"started":1,"successes":1`, `"refused":1,"locally_open":true`} {
			demo.Try("POST", "/v1/reports", fmt.Sprintf(`{"instance":"web-%d","client":"zoned-client-%[1]d","sequence":%d,"breakers":[{"name":"zoned",%s}]}`, i, sequence, counts))
		}
		if permit, err := wire.Call[protocol.Permit](t.Context(), demo.Endpoint, "POST", "/v1/breakers/trial/permits", nil); err == nil {
			demo.Try("POST", "/v1/breakers/trial/outcomes", fmt.Sprintf(`{"outcome":"failure","permit":%q}`, permit.Permit))
		}
		queries = slices.DeleteFunc(queries, func(query string) bool {
			_, reply := prometheus.Try("GET", "/api/v1/query?query="+url.QueryEscape(query), "")
			return strings.Count(reply, `"value":`) > strings.Count(reply, `"NaN"`)
		})
		return len(queries) == 0
	})
}

func TestTheStreamPassesThroughNginx(t *testing.T) {
	quick(t)
	redis := StartRedis(t)
	a, b := newReplica(t, "--redis", redis.URL()).start(), newReplica(t, "--redis", redis.URL()).start()
	proxy := startNginx(t, a.Addr, b.Addr)

	// The clients make no calls, so only the stream can tell them of a change.
	fleet := Join(4, client.Policy{}, proxy)
	obey := func(want client.State) {
		b.Force("dep", string(want), "1h")
		for _, instance := range fleet {
			instance.AwaitState(want)
		}
	}
	obey(client.Open)
	a.Signal(syscall.SIGTERM)
	Equal(t, "the replica's exit code", a.Wait(), 0)
	obey(client.Closed)
}

func read(t *testing.T, pathFromRoot string) string {
	text, err := os.ReadFile(filepath.Join("..", pathFromRoot))
	Must(t, err)
	return string(text)
}

func write(t *testing.T, dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
