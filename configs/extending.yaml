# A monitor that takes its windows and schedule from a shared file.
extends: shared/defaults.yaml
name: orders
source:
  path: ${ORDERS:-~/.tidegauge/demo/orders.parquet}
time_column: ordered_at
windows: {reference: 42d}  # `current` is still inherited.
cooldown: null  # Back to tidegauge's own default.
