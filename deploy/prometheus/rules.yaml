# docs/runbook.md says what to do about each alert.
groups:
  - name: breakerd
    rules:
      # Present when calls arrive at a circuit that is already a minute into an outage.
      # irate looks at the latest two scrapes, so calls from just after the trip do not count.
      - record: job_name:circuit_breaker_blocking_seconds:max
        expr: |
          max by (job, name) (circuit_breaker_not_closed_seconds) > 60
          and sum by (job, name) (irate(circuit_breaker_refusals_total[5m]) or irate(circuit_breaker_calls_total[5m])) > 0

      # not_closed_seconds runs on through each probe's half-open.
      - alert: CircuitBreakerNotClosed
        expr: |
          max by (job, name) (circuit_breaker_not_closed_seconds) > 60
          and on (job, name) present_over_time(job_name:circuit_breaker_blocking_seconds:max[5m])
          unless on (job, name) (circuit_breaker_forced or circuit_breaker_shadow)
        # Leaves time for the probe that follows a long override.
        for: 15s
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.name }} has been refusing calls for {{ $value | humanizeDuration }}. Run: breakerd show {{ $labels.name }}'

      - alert: CircuitBreakerFlapping
        expr: round(sum by (job, name) (increase(circuit_breaker_trips_total[15m]))) >= 4
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} keeps tripping. Run: breakerd events {{ $labels.name }}'

      - alert: CircuitBreakerOverrideForgotten
        expr: max by (job, name) (circuit_breaker_forced)
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} has been forced for four hours. Run: breakerd show {{ $labels.name }}'

      - alert: BreakerdStoreDown
        expr: max by (job) (breakerd_store_up) == 0 unless on (job) breakerd_store_read_only == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No replica reaches Redis. Calls go through on local circuits, and nothing can be forced.

      - alert: BreakerdStoreReadOnly
        expr: max by (job) (breakerd_store_up) == 0 and on (job) breakerd_store_read_only == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Redis is full or read-only. Overrides hold, other calls go through on local circuits, and nothing can be changed.

      - alert: BreakerdReplicaCutOff
        expr: breakerd_store_up == 0 and on (job) max by (job) (breakerd_store_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} does not reach Redis, though other replicas do.'

      - alert: BreakerdConfigRejected
        expr: breakerd_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} rejected its config file and keeps the old one. Run: breakerd check-config'

      # Each replica counts the same loss.
      - alert: BreakerdOverrideLost
        expr: max by (job) (increase(breakerd_overrides_lost_total[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: Redis has lost an override, which no longer holds. The replicas' logs name it.

      - alert: BreakerdStoreLostData
        expr: max by (job) (increase(breakerd_store_wipes_total[15m]) > 0 or increase(breakerd_live_edits_lost_total[15m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: Redis was wiped, or has lost a live edit. The replicas' logs say which.

      - alert: BreakerdLimitReached
        expr: sum by (job, limit) (increase(breakerd_limit_reached_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The limit {{ $labels.limit }} is being reached. The replicas'' logs say by what.'

      - alert: BreakerdDataDirFailing
        expr: breakerd_data_dir_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot write its data directory. A restart would undo the latest overrides and live edits.'

      - alert: BreakerdLogLinesDropped
        expr: increase(breakerd_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is dropping log lines, because nothing takes them from its stderr.'
