"""Will this delivery be late? A small model, and the work around it that tidegauge leaves to you.

python late.py train             fit and register the first version
python late.py promote           make the newest version the champion
python late.py score 2025-04-01  score the orders until then, and write the labels that are due
python late.py serve             wait for tidegauge to start a retraining
"""

import sys
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import polars as pl
from prefect import flow
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from tidegauge.config.operations import Tracking
from tidegauge.tracking.backend import Backend

NAME = "late-delivery"
HERE = Path(__file__).resolve().parent
WORLD, SCORED, LABELS = (HERE / f"{name}.parquet" for name in ("deliveries", "scored", "labels"))
LAUNCH, LABEL_DELAY = datetime(2025, 3, 4, tzinfo=UTC), timedelta(days=1)
TIME = pl.col("ordered_at")
FEATURES = pl.col("vehicle") == "bike", "distance_km", "traffic", "climb_m", "items"

BACKEND = Backend.of(Tracking()).ready()  # The MLflow that the checks use.
mlflow.set_tracking_uri(BACKEND.uri)


def train(rows: pl.DataFrame | None = None) -> str:
    """Fit on labelled orders, by default those before the launch, and register the model."""
    rows = pl.read_parquet(WORLD).filter(TIME.lt(LAUNCH)) if rows is None else rows
    features, late = rows.select(FEATURES).to_numpy(), rows["late"].to_numpy()
    model = LogisticRegression(solver="newton-cholesky")
    # The monitor compares production with these scores, so they must be out of sample.
    chances = cross_val_predict(model, features, late, method="predict_proba")[:, 1]

    with mlflow.start_run(experiment_id=_experiment()), TemporaryDirectory() as folder:
        _with_outputs(rows, pl.Series(chances)).write_parquet(f"{folder}/train.parquet")
        mlflow.log_artifact(f"{folder}/train.parquet")  # This becomes the monitor's reference.
        logged = mlflow.sklearn.log_model(
            model.fit(features, late),
            name="model",
            pip_requirements=[f"scikit-learn=={version('scikit-learn')}"],
        )
    client = mlflow.MlflowClient()
    if not client.search_registered_models(f"name = '{NAME}'"):
        client.create_registered_model(NAME)
    number = client.create_model_version(NAME, logged.model_uri, logged.run_id).version
    return f"Trained {NAME}/{number} on {len(rows):,} orders."


@flow(name=NAME, log_prints=True)
def retrain(drift_start: datetime) -> None:
    """Train on the labelled orders since the loss began, which tidegauge passes in."""
    orders = pl.read_parquet(SCORED).filter(TIME.ge(drift_start))
    print(train(orders.join(pl.read_parquet(LABELS), "order_id").sort("order_id")))  # noqa: T201


def promote() -> str:
    """Point ``@champion`` at the newest version."""
    client = mlflow.MlflowClient()
    versions = client.search_model_versions(f"name = '{NAME}'")
    newest = str(max((int(each.version) for each in versions), default=""))
    if not newest or str(client.get_registered_model(NAME).aliases.get("champion")) == newest:
        sys.exit("There is no new version yet. Train one, or wait for the retraining to finish.")
    client.set_registered_model_alias(NAME, "champion", newest)
    return f"{NAME}/{newest} is now @champion."


def score(date: str) -> str:
    """Simulate production to that date: the champion scores new orders, and labels come late."""
    now = datetime.fromisoformat(date).replace(tzinfo=UTC)
    orders = pl.read_parquet(WORLD).filter(TIME.is_between(LAUNCH, now, closed="left"))
    earlier = [pl.read_parquet(SCORED)] if SCORED.exists() else []
    new = orders.slice(sum(map(len, earlier))).drop("late")
    if new.is_empty():
        return f"No new orders before {date}. To start again, delete {SCORED}."
    champion = mlflow.sklearn.load_model(f"models:/{NAME}@champion")
    chances = champion.predict_proba(new.select(FEATURES).to_numpy())[:, 1]
    pl.concat([*earlier, _with_outputs(new, pl.Series(chances))]).write_parquet(SCORED)
    orders.filter(TIME.lt(now - LABEL_DELAY)).select("order_id", "late").write_parquet(LABELS)
    return f"Scored {len(new):,} orders. The last day's have no labels yet."


def serve() -> None:
    """Run each retraining that tidegauge starts, until stopped."""
    retrain.serve(name="retrain")


def _experiment() -> str:
    if found := mlflow.get_experiment_by_name(f"{NAME}-training"):
        return found.experiment_id
    folder = (BACKEND.artifact_root / "models").as_uri() if BACKEND.is_database else None
    return mlflow.create_experiment(f"{NAME}-training", folder)


def _with_outputs(rows: pl.DataFrame, chances: pl.Series) -> pl.DataFrame:
    return rows.with_columns(chance=chances, predicted=(chances > 0.5).cast(pl.Int8))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train" | "promote" | "serve"] | ["score", _]:
            print(globals()[sys.argv[1]](*sys.argv[2:]) or "")  # noqa: T201
        case _:
            sys.exit(__doc__)
