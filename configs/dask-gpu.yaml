# Pretraining and the detectors run on a Dask worker started with --resources GPU=1, and the other
# steps in the flow's own process. Needs the `dask` extra.
name: orders-on-gpu
source:
  path: ${ORDERS:-~/.tidegauge/demo/orders.parquet}
time_column: ordered_at
device: auto                    # cuda would fail on a worker whose GPU is not usable
dask:
  address: ${DASK_ADDRESS:-tcp://127.0.0.1:8786}
