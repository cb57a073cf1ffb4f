# The monitor whose year is replayed in docs/benchmarks/speed.md. DATA holds the public data sets.
name: flights
source: {path: "${DATA}/flights.parquet"}
time_column: time_hour
windows: {current: 1d, reference: 28d}
columns: {ignore: [tailnum]}
retrain: {deployment: train/production}
