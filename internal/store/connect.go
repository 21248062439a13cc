package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// go-redis would write to stderr; its errors reach our own log instead.
func init() { logging.Disable() }

const redisTimeout = time.Second

// Address says how to reach a Redis. The URL's scheme chooses the topology:
//
//	redis://[user:password@]host[:port][/db]
//	redis+sentinel://[user:password@]host[:port]/master[/db][?addr=host:port&sentinel_password=…]
//	redis+cluster://[user:password@]host[:port][?addr=host:port]
//
// Writing rediss for redis turns TLS on.
type Address struct {
	URL                       string
	CAFile, CertFile, KeyFile string
}

// Open prepares a store on Redis. It does no I/O, so Redis may come up later.
func Open(target Address, opts Options) (*Store, error) {
	config, description, err := target.parse()
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	return newStore(config, description, redisTimeout, opts)
}

// parse never quotes the URL, which may hold a password.
func (r Address) parse() (*redis.UniversalOptions, string, error) {
	u, err := url.Parse(strings.TrimSpace(r.URL))
	if err != nil || u.Hostname() == "" || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, "", errors.New("expected a form such as redis://127.0.0.1:6379, with any / ? # @ % in a password percent-encoded")
	}
	transport, topology, _ := strings.Cut(u.Scheme, "+")
	if transport != "redis" && transport != "rediss" || topology != "" && topology != "sentinel" && topology != "cluster" {
		return nil, "", errors.New("the scheme must be redis, redis+sentinel or redis+cluster, with rediss for TLS")
	}

	config := &redis.UniversalOptions{Username: u.User.Username(), IsClusterMode: topology == "cluster"}
	config.Password, _ = u.User.Password()
	port, db := "6379", strings.Trim(u.Path, "/")
	if topology == "sentinel" {
		port = "26379"
		if config.MasterName, db, _ = strings.Cut(db, "/"); config.MasterName == "" {
			return nil, "", errors.New("name the master, as in redis+sentinel://host:26379/mymaster")
		}
	}
	config.Addrs = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}
	if config.DB, err = strconv.Atoi(cmp.Or(db, "0")); err != nil || config.DB < 0 || config.IsClusterMode && config.DB != 0 {
		return nil, "", errors.New("the path must be a database number, and a cluster has only database 0")
	}
	for key, values := range u.Query() {
		switch {
		case key == "addr" && topology != "":
			config.Addrs = append(config.Addrs, values...)
		case key == "sentinel_username" && topology == "sentinel":
			config.SentinelUsername = values[0]
		case key == "sentinel_password" && topology == "sentinel":
			config.SentinelPassword = values[0]
		default:
			return nil, "", fmt.Errorf("%s:// takes no parameter %.30q", u.Scheme, key)
		}
	}
	if transport == "rediss" {
		config.TLSConfig, err = r.tls()
	} else if r.CAFile+r.CertFile+r.KeyFile != "" {
		err = errors.New("certificate files need TLS; write rediss in place of redis")
	}
	return config, u.Scheme + "://" + strings.Join(config.Addrs, ",") + u.EscapedPath(), err
}

// tls leaves the server name unset, so each node is checked against its own.
func (r Address) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.CAFile != "" {
		pem, err := os.ReadFile(r.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", r.CAFile)
		}
	}
	if r.CertFile+r.KeyFile != "" {
		cert, err := tls.LoadX509KeyPair(r.CertFile, r.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}

func connect(config *redis.UniversalOptions, timeout time.Duration) redis.UniversalClient {
	// By default go-redis dials five times for 5 s, and lets a read outlive its context.
	config.DialTimeout, config.DialerRetries = timeout/2, 1
	config.ReadTimeout, config.WriteTimeout, config.PoolTimeout = timeout, timeout, timeout
	config.ContextTimeoutEnabled = true
	config.MaxRetries = 1
	config.Protocol = 2
	config.DisableIdentity = true
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewUniversalClient(config)
}

// Check looks for what would otherwise fail later and silently. An error that
// wraps [ErrMisconfigured] will not pass by itself; any other may.
func (s *Store) Check(ctx context.Context) (warnings []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*s.timeout)
	defer cancel()
	// INFO is advisory: miniredis lacks most of it, and an ACL may forbid it.
	info := s.client.InfoMap(ctx)
	if _, clustered := s.client.(*redis.ClusterClient); !clustered && info.Item("Cluster", "cluster_enabled") == "1" {
		return nil, fmt.Errorf("%w: this is a node of a Redis Cluster; use redis+cluster://", ErrMisconfigured)
	}
	if info.Item("Sentinel", "sentinel_masters") != "" {
		return nil, fmt.Errorf("%w: this is a Sentinel; use redis+sentinel://host:port/master", ErrMisconfigured)
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
		warnings = append(warnings, "Redis may evict breakers and overrides: maxmemory-policy is "+policy+"; set it to noeviction")
	}
	feed, err := s.Subscribe(ctx)
	if err == nil {
		feed.Close()
		_, err = s.Pulse(ctx)
	}
	return warnings, s.diagnose(err)
}

func (s *Store) diagnose(err error) error {
	if err == nil {
		return nil
	}
	mentions := func(word string) bool { return strings.Contains(err.Error(), word) }
	switch {
	case mentions("NOPERM"), mentions("The user executing the script"), mentions("ACL failure"):
		return fmt.Errorf("%w: its user needs scripts, the keys ~%s* and the channels &%[2]s*: %w", ErrMisconfigured, s.keys.prefix, err)
	case mentions("WRONGPASS"), mentions("NOAUTH"), mentions("without any password configured"):
		return fmt.Errorf("%w: check the user and password in the URL: %w", ErrMisconfigured, err)
	case mentions("x509:"), mentions("tls: certificate required"):
		return fmt.Errorf("%w: check --redis-ca, --redis-cert and --redis-key: %w", ErrMisconfigured, err)
	case mentions("cluster support disabled"):
		return fmt.Errorf("%w: this is not a cluster; use redis://", ErrMisconfigured)
	}
	return err
}
