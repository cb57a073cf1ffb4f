# How the rules behave over time. tests/ui/test_metrics.py also runs them on real metrics.
rule_files: [rules.yaml]

tests:
  - name: Drift alerts once for two servers, follows its severity, and stops when acknowledged
    interval: 1m
    input_series:
      - {series: 'tidegauge_status{monitor="m", status="drift", instance="a"}', values: 1 1 1 1 1}
      - {series: 'tidegauge_status{monitor="m", status="drift", instance="b"}', values: 1 1 1 1 1}
      - {series: 'tidegauge_alerting{monitor="m"}', values: 0 1 1 1 1}
      - {series: 'tidegauge_acknowledged{monitor="m"}', values: 0 0 0 0 1}
      - {series: 'tidegauge_severity{monitor="m", severity="moderate"}', values: 0 0 1 0 0}
      - {series: 'tidegauge_severity{monitor="m", severity="major"}', values: 1 0 0 1 1}
    promql_expr_test:
      - {eval_time: 0m, expr: &drift 'count by (severity) (ALERTS{monitor="m"})', exp_samples: []}
      - {eval_time: 1m, expr: *drift, exp_samples: [{labels: '{severity="info"}', value: 1}]}
      - {eval_time: 2m, expr: *drift, exp_samples: [{labels: '{severity="warning"}', value: 1}]}
      - {eval_time: 3m, expr: *drift, exp_samples: [{labels: '{severity="critical"}', value: 1}]}
      - {eval_time: 4m, expr: *drift, exp_samples: []}

  - name: An acknowledgement silences bad data and a failed check, but not an overdue one
    interval: 1m
    input_series:
      - {series: 'tidegauge_status{monitor="m", status="insufficient_data"}', values: 1 1 0 0}
      - {series: 'tidegauge_status{monitor="m", status="check_failed"}', values: 0 0 1 1}
      - {series: 'tidegauge_alerting{monitor="m"}', values: 1 1 1 1}
      - {series: 'tidegauge_acknowledged{monitor="m"}', values: 0 1 0 1}
      - {series: 'tidegauge_overdue{monitor="m"}', values: 0 0 0 1}
    alert_rule_test:
      - eval_time: 0m
        alertname: TidegaugeBadData
        exp_alerts:
          - exp_labels: {monitor: m, status: insufficient_data, severity: critical}
            exp_annotations:
              summary: m has too little data.
              description: "Its status page has the cause. To silence it, run: tidegauge ack 'm'"
    promql_expr_test:
      - {eval_time: 1m, expr: &names 'count by (alertname) (ALERTS{monitor="m"})', exp_samples: []}
      - eval_time: 2m
        expr: *names
        exp_samples: [{labels: '{alertname="TidegaugeCheckFailed"}', value: 1}]
      - eval_time: 3m
        expr: *names
        exp_samples: [{labels: '{alertname="TidegaugeCheckOverdue"}', value: 1}]

  - name: Unsent alerts and pages that are down must last before they fire
    interval: 1m
    input_series:
      - {series: 'tidegauge_unsent_alerts{monitor="m"}', values: 2+0x20}
      - {series: 'up{job="tidegauge", instance="a"}', values: 0+0x6 1+0x14}
    promql_expr_test:
      - eval_time: 4m
        expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="TidegaugePagesDown"}', value: 1}]
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="TidegaugeAlertsUnsent"}', value: 1}]

  - name: Another job does not stand in for the pages
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 0+0x6}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="TidegaugePagesAbsent"}', value: 1}]
