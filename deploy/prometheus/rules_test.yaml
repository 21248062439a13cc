rule_files: [rules.yaml]
evaluation_interval: 15s
tests:
  - name: trips are summed over replicas
    interval: 1m
    input_series:
      - {series: 'circuit_breaker_trips_total{job="j",instance="a",name="stripe"}', values: 0x15 1 1 1 1 2x5}
      - {series: 'circuit_breaker_trips_total{job="j",instance="b",name="stripe"}', values: 0x17 1 1 1 1 2x3}
    alert_rule_test:
      - {eval_time: 21m, alertname: CircuitBreakerFlapping}
      - eval_time: 23m
        alertname: CircuitBreakerFlapping
        exp_alerts:
          - exp_labels: {job: j, name: stripe, severity: warning}
            exp_annotations: {summary: 'stripe keeps tripping. Run: breakerd events stripe'}

  - name: an override is forgotten after four hours
    interval: 1m
    input_series:
      - {series: 'circuit_breaker_forced{job="j",name="stripe"}', values: 1x250}
      - {series: 'circuit_breaker_forced{job="j",name="released"}', values: 1x60 stale}
    alert_rule_test:
      - {eval_time: 3h, alertname: CircuitBreakerOverrideForgotten}
      - eval_time: 4h5m
        alertname: CircuitBreakerOverrideForgotten
        exp_alerts:
          - exp_labels: {job: j, name: stripe, severity: warning}
            exp_annotations: {summary: 'stripe has been forced for four hours. Run: breakerd show stripe'}

  - name: one replica without its store warns, and all of them page
    interval: 1m
    input_series:
      - {series: 'breakerd_store_up{job="j",instance="a"}', values: 0x10}
      - {series: 'breakerd_store_up{job="j",instance="b"}', values: 1x6 0x4}
      - {series: 'breakerd_config_last_reload_successful{job="j",instance="b"}', values: 1 0}
    alert_rule_test:
      - {eval_time: 6m, alertname: BreakerdStoreDown}
      - eval_time: 6m
        alertname: BreakerdReplicaCutOff
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'a does not reach Redis, though other replicas do.'}
      - {eval_time: 9m, alertname: BreakerdReplicaCutOff}
      - eval_time: 9m
        alertname: BreakerdStoreDown
        exp_alerts:
          - exp_labels: {job: j, severity: page}
            exp_annotations: {summary: 'No replica reaches Redis. Calls go through on local circuits, and nothing can be forced.'}
      - eval_time: 1m
        alertname: BreakerdConfigRejected
        exp_alerts:
          - exp_labels: {job: j, instance: b, severity: warning}
            exp_annotations: {summary: 'b rejected its config file and keeps the old one. Run: breakerd check-config'}

  - name: a store that takes no writes pages as that, and not as one that is down
    interval: 1m
    input_series:
      - {series: 'breakerd_store_up{job="j",instance="a"}', values: 0x8}
      - {series: 'breakerd_store_read_only{job="j",instance="a"}', values: 1x4 0x3}
    alert_rule_test:
      - {eval_time: 3m, alertname: BreakerdStoreDown}
      - eval_time: 3m
        alertname: BreakerdStoreReadOnly
        exp_alerts:
          - exp_labels: {job: j, severity: page}
            exp_annotations: {summary: 'Redis is full or read-only. Overrides hold, other calls go through on local circuits, and nothing can be changed.'}
      - {eval_time: 7m, alertname: BreakerdStoreReadOnly}
      - eval_time: 7m
        alertname: BreakerdStoreDown
        exp_alerts:
          - exp_labels: {job: j, severity: page}
            exp_annotations: {summary: 'No replica reaches Redis. Calls go through on local circuits, and nothing can be forced.'}

  - name: a loss fires once for two replicas, and ends by itself
    interval: 1m
    input_series:
      - {series: 'breakerd_overrides_lost_total{job="j",instance="a"}', values: 0 0 1x20}
      - {series: 'breakerd_overrides_lost_total{job="j",instance="b"}', values: 0 0 1x20}
      - {series: 'breakerd_store_wipes_total{job="wiped",instance="a"}', values: 0 0 1x20}
      - {series: 'breakerd_live_edits_lost_total{job="wiped",instance="a"}', values: 0x22}
      - {series: 'breakerd_store_wipes_total{job="edited",instance="a"}', values: 0x22}
      - {series: 'breakerd_live_edits_lost_total{job="edited",instance="a"}', values: 0 0 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: BreakerdOverrideLost}
      - {eval_time: 1m, alertname: BreakerdStoreLostData}
      - eval_time: 2m
        alertname: BreakerdOverrideLost
        exp_alerts:
          - exp_labels: {job: j, severity: page}
            exp_annotations: {summary: "Redis has lost an override, which no longer holds. The replicas' logs name it."}
      - eval_time: 2m
        alertname: BreakerdStoreLostData
        exp_alerts:
          - exp_labels: {job: wiped, severity: warning}
            exp_annotations: &lost {summary: "Redis was wiped, or has lost a live edit. The replicas' logs say which."}
          - exp_labels: {job: edited, severity: warning}
            exp_annotations: *lost
      - {eval_time: 20m, alertname: BreakerdOverrideLost}
      - {eval_time: 20m, alertname: BreakerdStoreLostData}

  - name: a limit, a disk and a log each warn
    interval: 1m
    input_series:
      - {series: 'breakerd_limit_reached_total{job="j",instance="a",limit="max-breakers"}', values: 0 0 40x3}
      - {series: 'breakerd_limit_reached_total{job="j",instance="a",limit="max-streams"}', values: 0x5}
      - {series: 'breakerd_data_dir_failing{job="j",instance="a"}', values: 0 1x4}
      - {series: 'breakerd_log_lines_dropped_total{job="j",instance="a"}', values: 0 0 9x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: BreakerdLimitReached}
      - {eval_time: 1m, alertname: BreakerdDataDirFailing}
      - {eval_time: 1m, alertname: BreakerdLogLinesDropped}
      - eval_time: 3m
        alertname: BreakerdLimitReached
        exp_alerts:
          - exp_labels: {job: j, limit: max-breakers, severity: warning}
            exp_annotations: {summary: "The limit max-breakers is being reached. The replicas' logs say by what."}
      - eval_time: 3m
        alertname: BreakerdDataDirFailing
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'a cannot write its data directory. A restart would undo the latest overrides and live edits.'}
      - eval_time: 3m
        alertname: BreakerdLogLinesDropped
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'a is dropping log lines, because nothing takes them from its stderr.'}

  - name: a missed scrape restarts no timer
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_forced{job="j",name="stripe"}', values: 1x900 stale 1x100}
      - {series: 'breakerd_store_up{job="down",instance="a"}', values: 0 0 stale 0x3}
      - {series: 'breakerd_store_up{job="full",instance="a"}', values: 0 0 stale 0x3}
      - {series: 'breakerd_store_read_only{job="full",instance="a"}', values: 1 1 stale 1x3}
      - {series: 'breakerd_store_up{job="j",instance="a"}', values: 0x9 stale 0x12}
      - {series: 'breakerd_store_up{job="j",instance="b"}', values: 1x14 stale 1x7}
      - {series: 'breakerd_data_dir_failing{job="j",instance="a"}', values: 1 1 stale 1x3}
    alert_rule_test:
      - eval_time: 4h
        alertname: CircuitBreakerOverrideForgotten
        exp_alerts:
          - exp_labels: {job: j, name: stripe, severity: warning}
            exp_annotations: {summary: 'stripe has been forced for four hours. Run: breakerd show stripe'}
      - eval_time: 1m
        alertname: BreakerdStoreDown
        exp_alerts:
          - exp_labels: {job: down, severity: page}
            exp_annotations: &down {summary: 'No replica reaches Redis. Calls go through on local circuits, and nothing can be forced.'}
      - eval_time: 1m
        alertname: BreakerdStoreReadOnly
        exp_alerts:
          - exp_labels: {job: full, severity: page}
            exp_annotations: {summary: 'Redis is full or read-only. Overrides hold, other calls go through on local circuits, and nothing can be changed.'}
      - eval_time: 5m
        alertname: BreakerdReplicaCutOff
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'a does not reach Redis, though other replicas do.'}
      - eval_time: 1m
        alertname: BreakerdDataDirFailing
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'a cannot write its data directory. A restart would undo the latest overrides and live edits.'}

  - name: a replica that dies with the store delays no page
    interval: 15s
    input_series:
      - {series: 'breakerd_store_up{job="j",instance="a"}', values: 1 0x6}
      - {series: 'breakerd_store_up{job="j",instance="b"}', values: 1 stale}
    alert_rule_test:
      - eval_time: 75s
        alertname: BreakerdStoreDown
        exp_alerts: [{exp_labels: {job: j, severity: page}, exp_annotations: *down}]

  - name: a delivery that keeps failing warns once for two replicas, and one that soon succeeds does not
    interval: 1m
    input_series:
      - {series: 'breakerd_notify_failing{job="j",instance="a",receiver="on-call"}', values: 1 1 stale 1 1 1 0}
      - {series: 'breakerd_notify_failing{job="j",instance="b",receiver="on-call"}', values: 1 1 stale 1 1 1 0}
      - {series: 'breakerd_notify_failing{job="j",instance="a",receiver="chat"}', values: 1 1 0 0 1 1 0}
      - {series: 'breakerd_notify_dropped_total{job="j",instance="a",receiver="on-call"}', values: 0x5 3}
      - {series: 'breakerd_notify_dropped_total{job="j",instance="a",receiver="chat"}', values: 0x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: BreakerdNotificationsFailing
        exp_alerts:
          - exp_labels: &receiver {job: j, receiver: on-call, severity: warning}
            exp_annotations: {summary: 'Notifications to on-call are failing. Run: breakerd notify test on-call'}
      - {eval_time: 6m, alertname: BreakerdNotificationsFailing}
      - {eval_time: 5m, alertname: BreakerdNotificationsDropped}
      - eval_time: 6m
        alertname: BreakerdNotificationsDropped
        exp_alerts:
          - exp_labels: *receiver
            exp_annotations: {summary: 'Some notifications will never reach on-call. Run: breakerd incidents'}

  - name: config files that keep differing warn once, and a rolling change does not
    interval: 1m
    input_series:
      - {series: 'breakerd_config_policies_differ{job="j",instance="a"}', values: 1x12}
      - {series: 'breakerd_config_policies_differ{job="j",instance="b"}', values: 0x12}
      - {series: 'breakerd_config_policies_differ{job="rolling",instance="a"}', values: 1x4 0x8}
    alert_rule_test:
      - eval_time: 11m
        alertname: BreakerdPoliciesDiffer
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations: {summary: 'The replicas'' config files differ, or none has the policies in force. Run: breakerd file-policies'}
