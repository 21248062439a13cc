# The alerts on lost calls. In a series, "stale" is a scrape that lacks it, and "_" each one after that.
rule_files: [rules.yaml]
evaluation_interval: 15s
tests:
  - name: a total outage pages once for two replicas after a minute, and ends two minutes after the last loss
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",instance="a",name="stripe"}', values: 0 2x47 0x12}
      - {series: 'circuit_breaker_health{job="j",instance="b",name="stripe"}', values: 0 2x47 0x12}
      - {series: 'circuit_breaker_lost_share{job="j",instance="a",name="stripe"}', values: _ 1x47 stale}
      - {series: 'circuit_breaker_lost_share{job="j",instance="b",name="stripe"}', values: _ 1x47 stale}
      - {series: 'circuit_breaker_not_closed_seconds{job="j",instance="a",name="stripe"}', values: _ 5+15x47 stale}
      - {series: 'circuit_breaker_refusals_total{job="j",instance="b",name="stripe"}', values: 0+50x48 2400x12}
    alert_rule_test:
      - {eval_time: 60s, alertname: CircuitBreakerLosingCalls}
      - eval_time: 75s
        alertname: CircuitBreakerLosingCalls
        exp_alerts: &all
          - exp_labels: &page {job: j, name: stripe, severity: page}
            exp_annotations: {summary: 'stripe is losing 100% of its calls. Run: breakerd show stripe'}
      - {eval_time: 12m, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}
      - {eval_time: 12m, alertname: CircuitBreakerDegraded}
      - {eval_time: 14m15s, alertname: CircuitBreakerLosingCalls}
      - {eval_time: 14m15s, alertname: CircuitBreakerDegraded}

  - name: a brown-out that relapses each minute pages, and does not end between relapses
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="stripe"}', values: 2 2 0 0 2 2 0 0 2 2 0 0 2 2 0 0 2}
      - {series: 'circuit_breaker_lost_share{job="j",name="stripe"}', values: 0.7 1 stale _ 0.7 1 stale _ 1 1 stale _ 0.7 1 stale _ 1}
    alert_rule_test:
      - {eval_time: 105s, alertname: CircuitBreakerLosingCalls}
      - {eval_time: 120s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}
      - {eval_time: 165s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}
      - {eval_time: 225s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}

  - name: two locally open instances of six page though the circuit is closed, and one of twenty only warns
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_state{job="j",name="stripe"}', values: 0x50}
      - {series: 'circuit_breaker_health{job="j",name="stripe"}', values: 1x50}
      - {series: 'circuit_breaker_lost_share{job="j",name="stripe"}', values: 0.333x50}
      - {series: 'circuit_breaker_health{job="j",name="search"}', values: 1x44 0x10}
      - {series: 'circuit_breaker_lost_share{job="j",name="search"}', values: 0.05x44 stale}
    alert_rule_test:
      - eval_time: 60s
        alertname: CircuitBreakerLosingCalls
        exp_alerts:
          - {exp_labels: *page, exp_annotations: {summary: 'stripe is losing 33.3% of its calls. Run: breakerd show stripe'}}
      - {eval_time: 9m, alertname: CircuitBreakerDegraded}
      - eval_time: 10m
        alertname: CircuitBreakerDegraded
        exp_alerts:
          - exp_labels: {job: j, name: search, severity: warning}
            exp_annotations: {summary: 'search has been losing some calls for ten minutes. Run: breakerd show search'}
      - {eval_time: 13m15s, alertname: CircuitBreakerDegraded}

  - name: a hang pages, though no call fails or is refused
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_state{job="j",name="stripe"}', values: 0x8}
      - {series: 'circuit_breaker_calls_total{job="j",name="stripe",outcome="failure"}', values: 0x8}
      - {series: 'circuit_breaker_refusals_total{job="j",name="stripe"}', values: 0x8}
      - {series: 'circuit_breaker_health{job="j",name="stripe"}', values: 1x8}
      # Calls that finished before the hang are still in the window at first.
      - {series: 'circuit_breaker_lost_share{job="j",name="stripe"}', values: 0.02 1x7}
    alert_rule_test:
      - {eval_time: 60s, alertname: CircuitBreakerLosingCalls}
      - {eval_time: 75s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}

  - name: a missed scrape delays the page by that scrape only, and another does not end it
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="stripe"}', values: 2 2 2 stale 2 2 2 stale 2}
      - {series: 'circuit_breaker_lost_share{job="j",name="stripe"}', values: 1 1 1 stale 1 1 1 stale 1}
    alert_rule_test:
      - {eval_time: 75s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}
      - {eval_time: 105s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}

  - name: calls so rare that each is a probe page, and keep paging between them
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="stripe"}', values: 2x30}
      - {series: 'circuit_breaker_lost_share{job="j",name="stripe"}', values: 0x30}
      - {series: 'circuit_breaker_not_closed_seconds{job="j",name="stripe"}', values: 0+15x30}
      - {series: 'circuit_breaker_refusals_total{job="j",name="stripe"}', values: 0x30}
      - {series: 'circuit_breaker_calls_total{job="j",name="stripe",outcome="failure"}', values: 5x7 6x15 7x6}
    alert_rule_test:
      - {eval_time: 3m, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}
      - {eval_time: 345s, alertname: CircuitBreakerLosingCalls, exp_alerts: *all}

  - name: a blip, an idle breaker, planned maintenance and the probe after it raise nothing
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="blip"}', values: 0 2 2 1 0x46}
      - {series: 'circuit_breaker_lost_share{job="j",name="blip"}', values: _ 1 1 0.4 stale}
      - {series: 'circuit_breaker_health{job="j",name="idle"}', values: 2x50}
      - {series: 'circuit_breaker_lost_share{job="j",name="idle"}', values: 1 1 0x48}
      - {series: 'circuit_breaker_not_closed_seconds{job="j",name="idle"}', values: 0+15x50}
      - {series: 'circuit_breaker_refusals_total{job="j",name="idle"}', values: 0 50 90x48}
      - {series: 'circuit_breaker_health{job="j",name="forced"}', values: 2x45 0x4}
      - {series: 'circuit_breaker_state{job="j",name="forced"}', values: 2x44 1 0x4}
      - {series: 'circuit_breaker_forced{job="j",name="forced"}', values: 1x44 stale}
      - {series: 'circuit_breaker_lost_share{job="j",name="forced"}', values: 1x45 stale}
      - {series: 'circuit_breaker_not_closed_seconds{job="j",name="forced"}', values: 0+15x45 stale}
      - {series: 'circuit_breaker_refusals_total{job="j",name="forced"}', values: 0+50x50}
    promql_expr_test:
      - {eval_time: 13m, expr: 'count_over_time(ALERTS{alertstate="firing"}[15m])'}

  - name: a breaker that refuses half of its calls at its rate_limit raises nothing
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="geocoder"}', values: 0x80}
      - {series: 'circuit_breaker_state{job="j",name="geocoder"}', values: 0x80}
      - {series: 'circuit_breaker_trips_total{job="j",name="geocoder"}', values: 0x80}
      - {series: 'circuit_breaker_rate_limit_per_second{job="j",name="geocoder"}', values: 20x80}
      - {series: 'circuit_breaker_calls_total{job="j",name="geocoder",outcome="success"}', values: 0+300x80}
      - {series: 'circuit_breaker_refusals_total{job="j",name="geocoder"}', values: 0+300x80}
      - {series: 'circuit_breaker_refusals_by_reason_total{job="j",name="geocoder",reason="rate_limit"}', values: 0+300x80}
    promql_expr_test:
      - {eval_time: 20m, expr: 'count_over_time(ALERTS[20m])'}

  - name: shadow mode and a forced close warn, and do not page
    interval: 15s
    input_series:
      - {series: 'circuit_breaker_health{job="j",name="trial"}', values: 1x40}
      - {series: 'circuit_breaker_lost_share{job="j",name="trial"}', values: 1x40}
      - {series: 'circuit_breaker_shadow{job="j",name="trial"}', values: 1x40}
      - {series: 'circuit_breaker_health{job="j",name="forced"}', values: 1x40}
      - {series: 'circuit_breaker_lost_share{job="j",name="forced"}', values: 1x40}
      - {series: 'circuit_breaker_state{job="j",name="forced"}', values: 0x40}
      - {series: 'circuit_breaker_forced{job="j",name="forced"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: CircuitBreakerLosingCalls}
      - eval_time: 10m
        alertname: CircuitBreakerDegraded
        exp_alerts:
          - exp_labels: {job: j, name: trial, severity: warning}
            exp_annotations: {summary: 'trial has been losing some calls for ten minutes. Run: breakerd show trial'}
          - exp_labels: {job: j, name: forced, severity: warning}
            exp_annotations: {summary: 'forced has been losing some calls for ten minutes. Run: breakerd show forced'}
