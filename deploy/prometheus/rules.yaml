# docs/runbook.md says what to do about each alert.
groups:
  - name: breakerd
    # The alerts count samples of the records below, so they depend on this interval.
    interval: 15s
    rules:
      # Present while the service says that a breaker is degraded or down, unless an operator forced it open.
      # Every alert on lost calls starts from this, so refusals at a rate_limit, which leave health ok, fire none.
      - record: job_name:circuit_breaker_unwell:max
        expr: |
          max by (job, name) (circuit_breaker_health) > 0
          unless on (job, name) (circuit_breaker_forced and on (job, instance, name) circuit_breaker_state == 2)

      # Present when calls arrive at a breaker that is already a minute into an outage.
      # irate looks at the latest two scrapes, so calls from just after the trip do not count.
      - record: job_name:circuit_breaker_called_while_down:max
        expr: |
          job_name:circuit_breaker_unwell:max == 2
          and max by (job, name) (circuit_breaker_not_closed_seconds) > 60
          and sum by (job, name) (irate(circuit_breaker_refusals_total[5m]) or irate(circuit_breaker_calls_total[5m])) > 0

      # The share of calls lost, while it is a tenth or more. A breaker that is down and
      # still called loses them all, even if the calls are too rare to be in its window.
      - record: job_name:circuit_breaker_losing_share:max
        expr: |
          (
            present_over_time(job_name:circuit_breaker_called_while_down:max[5m]) and job_name:circuit_breaker_unwell:max == 2
            or max by (job, name) (circuit_breaker_lost_share) >= 0.1 and job_name:circuit_breaker_unwell:max
          )
          unless on (job, name) (circuit_breaker_forced or circuit_breaker_shadow)

      # Five samples are a minute. They need not be in a row, so neither a
      # successful probe nor a missed scrape starts the count again, as each would with "for".
      - alert: CircuitBreakerLosingCalls
        expr: |
          last_over_time(job_name:circuit_breaker_losing_share:max[2m])
          and count_over_time(job_name:circuit_breaker_losing_share:max[5m]) >= 5
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.name }} is losing {{ $value | humanizePercentage }} of its calls. Run: breakerd show {{ $labels.name }}'

      # Forty samples are ten minutes. An idle breaker can stay half-open for good, which harms nobody.
      - alert: CircuitBreakerDegraded
        expr: |
          count_over_time(job_name:circuit_breaker_unwell:max[15m]) >= 40
          and present_over_time(job_name:circuit_breaker_unwell:max[2m])
          and max by (job, name) (max_over_time(circuit_breaker_lost_share[5m])) > 0
          unless present_over_time(job_name:circuit_breaker_losing_share:max[2m])
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} has been losing some calls for ten minutes. Run: breakerd show {{ $labels.name }}'

      - alert: CircuitBreakerFlapping
        expr: round(sum by (job, name) (increase(circuit_breaker_trips_total[15m]))) >= 4
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} keeps tripping. Run: breakerd events {{ $labels.name }}'

      # Here and below, last_over_time carries a series over a missed scrape, which would restart "for".
      - alert: CircuitBreakerOverrideForgotten
        expr: max by (job, name) (last_over_time(circuit_breaker_forced[3m]))
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.name }} has been forced for four hours. Run: breakerd show {{ $labels.name }}'

      # Replicas that answer come first, so that the last word of one that has died delays no page.
      - record: job:breakerd_store_up:max
        expr: max by (job) (breakerd_store_up) or max by (job) (last_over_time(breakerd_store_up[3m]))

      - alert: BreakerdStoreDown
        expr: job:breakerd_store_up:max == 0 unless on (job) last_over_time(breakerd_store_read_only[3m]) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No replica reaches Redis. Calls go through on local circuits, and nothing can be forced.

      - alert: BreakerdStoreReadOnly
        expr: job:breakerd_store_up:max == 0 and on (job) last_over_time(breakerd_store_read_only[3m]) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Redis is full or read-only. Overrides hold, other calls go through on local circuits, and nothing can be changed.

      - alert: BreakerdReplicaCutOff
        expr: last_over_time(breakerd_store_up[3m]) == 0 and on (job) max by (job) (last_over_time(breakerd_store_up[3m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} does not reach Redis, though other replicas do.'

      - alert: BreakerdConfigRejected
        expr: breakerd_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} rejected its config file and keeps the old one. Run: breakerd check-config'

      # A rolling change of the file makes the replicas differ for a moment.
      - alert: BreakerdPoliciesDiffer
        expr: max by (job) (last_over_time(breakerd_config_policies_differ[3m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The replicas'' config files differ, or none has the policies in force. Run: breakerd file-policies'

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
        expr: last_over_time(breakerd_data_dir_failing[3m]) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot write its data directory. A restart would undo the latest overrides and live edits.'

      - alert: BreakerdLogLinesDropped
        expr: increase(breakerd_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is dropping log lines, because nothing takes them from its stderr.'

      - alert: BreakerdNotificationsFailing
        expr: max by (job, receiver) (last_over_time(breakerd_notify_failing[3m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Notifications to {{ $labels.receiver }} are failing. Run: breakerd notify test {{ $labels.receiver }}'

      - alert: BreakerdNotificationsDropped
        expr: sum by (job, receiver) (increase(breakerd_notify_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Some notifications will never reach {{ $labels.receiver }}. Run: breakerd incidents'
