# Against the weeks that the model was trained on. Unlike a rolling reference, this sees slow drift.
name: orders-since-training
source:
  path: ${ORDERS:-~/.tidegauge/demo/orders.parquet}
time_column: ordered_at
windows:
  reference: {from: 2025-03-03, to: 2025-03-31}
# Or the training file itself:
# reference: {path: train.parquet}
