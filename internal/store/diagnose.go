package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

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
		_, err = s.Heartbeat(ctx)
	}
	return warnings, err
}

// diagnose wraps an error of go-redis in [ErrMisconfigured], with advice, or else in [ErrUnavailable].
func (s *Store) diagnose(err error) error {
	misconfigured := func(advice string) error { return fmt.Errorf("%w: %s: %w", ErrMisconfigured, advice, err) }
	switch {
	case s.master != "" && errors.Is(err, redis.Nil):
		// go-redis words this as the Sentinels being unreachable.
		return fmt.Errorf("%w: Sentinel knows no master named %.60q; SENTINEL MASTERS lists the names", ErrMisconfigured, s.master)
	case mentions(err, "NOPERM", "The user executing the script", "ACL failure"):
		return misconfigured(fmt.Sprintf("its user needs scripts, the keys ~%s* and the channels &%[1]s*", s.keys.prefix))
	case mentions(err, "WRONGPASS", "NOAUTH", "without any password configured"):
		return misconfigured("check the user and password in the URL")
	case mentions(err, "x509: certificate is valid for", "x509: cannot validate certificate for", "x509: certificate is not valid for any names"):
		return misconfigured("give --redis-server-name a name that the certificate holds")
	case mentions(err, "x509:", "tls: certificate required"):
		return misconfigured("check --redis-ca, --redis-cert and --redis-key")
	case mentions(err, "cluster support disabled"):
		return fmt.Errorf("%w: this is not a cluster; use redis://", ErrMisconfigured)
	case mentions(err, "DB index is out of range", "SELECT is not allowed"):
		return misconfigured(fmt.Sprintf("it has no database %d; change the number in the URL", s.keys.db))
	case mentions(err, "not allowed from script"):
		return misconfigured("breakerd's scripts must be allowed to call TIME and PUBLISH, which some managed services forbid")
	case mentions(err, "unknown command", "Unknown Redis command called from", "Unknown command called from"):
		// Redis goes on to quote the arguments, which may be a password.
		refusal, _, _ := strings.Cut(err.Error(), ", with args")
		return fmt.Errorf("%w: a command is disabled or renamed, and breakerd needs EVAL, EVALSHA, PUBLISH and SUBSCRIBE among others: %s", ErrMisconfigured, refusal)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// mentions searches the text, since Redis 6 buries the code of an error inside a script.
func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}
