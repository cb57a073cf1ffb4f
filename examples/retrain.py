"""A retraining flow for tidegauge to start: it fits a small model and registers it.

With Prefect up, for instance under ``tidegauge serve``::

    PREFECT_API_URL=http://127.0.0.1:4200/api python examples/retrain.py

serves the deployment ``train/production``, which configs/production.yaml names. It reads the
demo's table: change ``data`` and the columns for your own.
"""

import os
from datetime import datetime
from importlib.metadata import version

import mlflow
import polars as pl
from prefect import flow
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from tidegauge.config.home import home

FEATURES, TARGET = ["distance_km", "items"], "delivery_minutes"


@flow(name="train", log_prints=True)
def train(
    drift_start: datetime,
    current_end: datetime,
    mlflow_run_id: str | None = None,
    data: str = str(home() / "demo" / "orders.parquet"),
) -> None:
    """Fit on the rows since the drift began. tidegauge fills in the first three parameters."""
    since_the_drift = pl.col("ordered_at").is_between(drift_start, current_end, closed="left")
    rows = pl.scan_parquet(data).filter(since_the_drift).drop_nulls([*FEATURES, TARGET]).collect()
    features, target = rows[FEATURES].to_pandas(), rows[TARGET].to_numpy()
    model = Ridge()
    error = -cross_val_score(model, features, target, scoring="neg_mean_absolute_error").mean()

    if "MLFLOW_TRACKING_URI" not in os.environ:  # Beside the checks, for `tidegauge ui` to show.
        mlflow.set_tracking_uri(f"sqlite:///{home()}/mlflow.db")
        if not mlflow.get_experiment_by_name("delivery-time"):
            mlflow.create_experiment("delivery-time", (home() / "mlartifacts" / "models").as_uri())
    mlflow.set_experiment("delivery-time")
    with mlflow.start_run(tags={"drift_run_id": str(mlflow_run_id)}):
        mlflow.log_params({"from": drift_start, "to": current_end, "rows": len(rows)})
        mlflow.log_metric("mean_absolute_error", error)
        logged = mlflow.sklearn.log_model(
            model.fit(features, target),
            name="model",
            registered_model_name="delivery-time",
            pip_requirements=[f"scikit-learn=={version('scikit-learn')}"],
        )
    # A candidate only: the drift may be a fault in the data, so promoting it is a person's call.
    number = str(logged.registered_model_version)
    mlflow.MlflowClient().set_registered_model_alias("delivery-time", "candidate", number)
    print(f"Registered delivery-time version {number}, off by {error:.1f} minutes on average")


if __name__ == "__main__":
    train.serve(name="production")
