# One day against six weeks before it. The examples here read the table that `tidegauge demo` writes:
#   tidegauge run configs/minimal.yaml --as-of 2025-04-08
name: orders
source:
  path: ${ORDERS:-~/.tidegauge/demo/orders.parquet}
time_column: ordered_at
