# The tests of these rules run with: promtool test rules rules.test.yaml
# Aggregating by monitor gives one alert, however many servers show the same store.
groups:
  - name: tidegauge
    rules:
      - alert: TidegaugeMajorDrift
        expr: |
          max by (monitor) (
            tidegauge_severity{severity="major"} == 1
            and on (monitor) tidegauge_status{status="drift"} == 1
            and on (monitor) tidegauge_alerting > tidegauge_acknowledged
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }} has major drift."
          description: &silence >-
            Its status page has the cause. To silence it, run: tidegauge ack '{{ $labels.monitor }}'

      - alert: TidegaugeModerateDrift
        expr: |
          max by (monitor) (
            tidegauge_severity{severity="moderate"} == 1
            and on (monitor) tidegauge_status{status="drift"} == 1
            and on (monitor) tidegauge_alerting > tidegauge_acknowledged
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} has moderate drift."
          description: *silence

      # This takes every other open incident of drift, so that none goes without an alert.
      - alert: TidegaugeMinorDrift
        expr: |
          max by (monitor) (
            tidegauge_status{status="drift"} == 1
            and on (monitor) tidegauge_alerting > tidegauge_acknowledged
            unless on (monitor) tidegauge_severity{severity=~"major|moderate"} == 1
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.monitor }} has minor drift."
          description: *silence

      - alert: TidegaugeBadData
        expr: |
          max by (monitor, status) (
            tidegauge_status{status=~"invalid_data|insufficient_data"} == 1
            and on (monitor) tidegauge_alerting > tidegauge_acknowledged
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.monitor }} has
            {{ if eq $labels.status "invalid_data" }}invalid{{ else }}too little{{ end }} data.
          description: *silence

      - alert: TidegaugeCheckFailed
        expr: |
          max by (monitor) (
            tidegauge_status{status="check_failed"} == 1
            unless on (monitor) tidegauge_acknowledged == 1
          )
        labels: {severity: critical}
        annotations:
          summary: "The check of {{ $labels.monitor }} failed."
          description: *silence

      - alert: TidegaugeCheckOverdue
        expr: max by (monitor) (tidegauge_overdue) == 1
        labels: {severity: warning}
        annotations:
          summary: "The check of {{ $labels.monitor }} is overdue."
          description: Its status may be out of date. See whether its worker is running.

      # Every alert is unsent for a moment, between its check and its delivery.
      - alert: TidegaugeAlertsUnsent
        expr: max by (monitor) (tidegauge_unsent_alerts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "An alert of {{ $labels.monitor }} has not reached all of its channels."
          description: The log of its latest check says why. Its next check tries again.

      - alert: TidegaugePagesDown
        expr: up{job="tidegauge"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The status pages at {{ $labels.instance }} cannot be scraped."
          description: They have stopped, the token is wrong, or they cannot read the store.

      - alert: TidegaugePagesAbsent
        expr: absent(up{job="tidegauge"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job tidegauge.
          description: No other alert of tidegauge can fire until it has one.
