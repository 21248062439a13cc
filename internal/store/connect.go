package store

import (
	"cmp"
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
	// ServerName, if set, is the name that every node's certificate must hold, whatever its address.
	ServerName string
}

// Open prepares a store on Redis. It does no I/O, so Redis may come up later.
func Open(target Address, opts Options) (*Store, error) {
	config, description, err := target.parse()
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	return newStore(config, description, redisTimeout, opts)
}

var errUnencodedQuery = errors.New("the parameters are addr, sentinel_username and sentinel_password, with any & ; % in a value percent-encoded")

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
	// This is no HTML form: a plus is a plus, here as in the password before the host.
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	if err != nil {
		return nil, "", errUnencodedQuery
	}
	for key, values := range query {
		switch {
		case key == "addr" && topology != "":
			config.Addrs = append(config.Addrs, values...)
		case key == "sentinel_username" && topology == "sentinel":
			config.SentinelUsername = values[0]
		case key == "sentinel_password" && topology == "sentinel":
			config.SentinelPassword = values[0]
		case topology == "sentinel" && query.Has("sentinel_password"):
			// Not quoted: after an & in the password, the key is the rest of it.
			return nil, "", errUnencodedQuery
		default:
			return nil, "", fmt.Errorf("%s:// takes no parameter %.30q", u.Scheme, key)
		}
	}
	if transport == "rediss" {
		config.TLSConfig, err = r.tls()
	} else if r.CAFile+r.CertFile+r.KeyFile+r.ServerName != "" {
		err = errors.New("certificate files and a server name need TLS; write rediss in place of redis")
	}
	return config, u.Scheme + "://" + strings.Join(config.Addrs, ",") + u.EscapedPath(), err
}

// tls has each node checked against its own address, unless there is a server name.
func (r Address) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: r.ServerName}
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
