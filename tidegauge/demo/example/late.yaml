name: late-delivery
source: {path: scored.parquet}      # the features and predictions from production
time_column: ordered_at
columns: {key: order_id, prediction: predicted, target: late}
performance:
  score: chance                     # the predicted probability of class 1
  labels: {path: labels.parquet}    # joined on the key
  label_delay: 1d                   # labels arrive up to a day late
  metrics: [roc_auc]
reference: {model: "models:/late-delivery@champion"}  # its training data, logged in MLflow
retrain: {deployment: late-delivery/retrain}          # the Prefect flow in late.py
