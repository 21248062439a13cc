# Check this file with: breakerd check-config FILE
# Reload it with SIGHUP. docs/policy.md explains every field.

# A pattern's * stands for any text. Where several match, the most specific wins each field.
policies:
  # Payments: a failed charge is costly, so stop early, and return with care.
  # Have the client's classifier call a declined card a success.
  "stripe:*":
    failure_percent: 30
    call_timeout: 10s
    probe_lease: 15s      # longer than a call can take
    probe_successes: 3
    ramp: 1m

  # A database: failovers are short, so probe soon, and keep a slow one from tying up every worker.
  "postgres*":
    window: 10s
    slow_call: 1s
    call_timeout: 5s
    max_concurrent: 50
    cooldown: 2s
    max_cooldown: 10s
    ramp: 10s

  # Quiet webhook hosts, as client.HostTransport names them: too few calls for a percentage.
  # No quorum, since most instances will not have called a given host lately.
  "http:*":
    failure_percent: off
    consecutive_failures: 5
    quorum_percent: off
    call_timeout: 10s
    probe_lease: 15s
    cooldown: 1m
    max_cooldown: 1h

  # Slow streaming calls: give the verdict at the first byte (Permit.Verdict), and limit calls in flight.
  # There is no call_timeout, which would cut the stream.
  "llm:*":
    window: 2m
    min_calls: 10
    slow_call: 30s
    probe_lease: 1m
    max_concurrent: 200

# Listening off loopback needs tokens. Make each file with: openssl rand -hex 32 > NAME.token
# tokens:
#   - {name: checkout, role: client, token_file: checkout.token}
#   - {name: prometheus, role: viewer, token_file: prometheus.token}
#   - {name: on-call, role: operator, token_file: on-call.token}
