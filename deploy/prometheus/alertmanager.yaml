# Routes the alerts of rules.yaml: pages to PagerDuty, and everything to Slack.
# Page from here or from breakerd's own notify list. Both would page twice for one outage.
route:
  receiver: chat
  # A hundred breakers that open together make one page.
  group_by: [job, alertname]
  # The rules have already waited a minute.
  group_wait: 10s
  group_interval: 1m
  routes:
    - matchers: [severity = page]
      receiver: on-call
      continue: true
    - receiver: chat

inhibit_rules:
  # The page says all that these warnings would.
  - source_matchers: [alertname = CircuitBreakerLosingCalls]
    target_matchers: [severity = warning, 'alertname =~ "CircuitBreaker.+"']
    equal: [job, name]

receivers:
  - name: on-call
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/pagerduty.key
        description: '{{ (index .Alerts 0).Annotations.summary }}{{ if gt (len .Alerts) 1 }} ({{ len .Alerts }} alerts in all){{ end }}'
  - name: chat
    slack_configs:
      - api_url_file: /etc/alertmanager/slack.url
        send_resolved: true
        text: "{{ range .Alerts }}{{ .Status }}: {{ .Annotations.summary }}\n{{ end }}"
