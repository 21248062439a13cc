# Check this file with: breakerd check-config FILE
# Reload it with SIGHUP. docs/policy.md explains every field.

# A pattern's * stands for any text. Where several match, the most specific wins each field.
# A name needs no policy: it is then adaptive, and the fleet finds the calls a second that the dependency can take.
policies:
  # A provider's quota: the whole fleet shares it, and critical calls are served first. Refusals at it page nobody.
  # Price: a call may wait 2 s for its permit, and a few percent of the quota are left for the network's jitter.
  "geocoder":
    rate_limit: 20/s
    max_wait: 2s

  # Payments: a failed charge is costly, so stop at fewer failures.
  # Have the client's classifier call a declined card a success.
  # Price: when a third of the charges fail, the two thirds that would have worked are refused too.
  "stripe:*":
    failure_percent: 30
    call_timeout: 10s

  # A database: keep a slow one from tying up every worker.
  # Price: a query that needs over 5 s is cut, and the 51st call at once is refused even when all is well.
  "postgres*":
    call_timeout: 5s
    max_concurrent: 50

  # Quiet webhook hosts, as client.HostTransport names them, in window mode. A host that is down gets one call an hour, in the end.
  # Price: it may wait that long after it has healed, and with no quorum one sick instance can stop a host for all.
  "http:*":
    adaptive: false
    failure_percent: off
    consecutive_failures: 5
    quorum_percent: off
    call_timeout: 10s
    probe_lease: 15s
    cooldown: 1m
    max_cooldown: 1h

  # Slow streaming calls: give the verdict at the first byte (Permit.Verdict). A call_timeout would cut the stream.
  # Price: a hang goes unseen for 30 s, and only max_concurrent bounds the calls that pile up meanwhile.
  "llm:*":
    hang_after: 30s
    max_concurrent: 200

# Listening off loopback needs tokens. Make each file with: openssl rand -hex 32 > NAME.token
# tokens:
#   - {name: checkout, role: client, token_file: checkout.token}
#   - {name: prometheus, role: viewer, token_file: prometheus.token}
#   - {name: on-call, role: operator, token_file: on-call.token}
