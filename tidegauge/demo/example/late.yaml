name: late-delivery
source: {path: scored.parquet}
time_column: ordered_at
columns: {key: order_id, prediction: predicted, target: late}
performance:
  score: chance
  labels: {path: labels.parquet}
  label_delay: 1d
  metrics: [roc_auc]
reference: {model: "models:/late-delivery@champion"}
retrain: {deployment: late-delivery/retrain}
