# A monitor to schedule and forget: tidegauge serve configs/production.yaml
name: orders-production
source:
  path: ${ORDERS:-~/.tidegauge/demo/orders.parquet}
time_column: ordered_at
windows:
  current: 1d
  reference: 42d
  delay: 3h                     # a day's last rows arrive by 03:00
columns:
  key: order_id
  target: delivery_minutes
segments: [platform]
min_effect: 0.02                # smaller drift is logged, and tells nobody

validation:
  expectations:
    - {type: expect_column_values_to_be_unique, column: order_id}
    - {type: expect_column_values_to_be_between, column: basket_eur, min_value: 0}
    - {type: expect_table_row_count_to_be_between, min_value: 300, severity: warning}

schedule: "0 6 * * *"
alerts:
  - webhook: ${ALERT_URL}
  - notify: ${SLACK_URL}        # an Apprise URL, such as slack://TOKEN_A/TOKEN_B/TOKEN_C
cooldown: 7d
retrain:
  deployment: train/production  # examples/retrain.py
  after: 2
