"""Real tables in their real order, scored by a model that was trained on their early part.

Each loader gives the features, a ``window`` number, a class as ``label`` and a number as ``value``.
"""

import numpy as np
import polars as pl
from polars import col

TUNED_ON = ("flights", "bikes", "hotel", "air_quality")
HELD_OUT = ("bank", "pollution", "retail", "seoul")
MODELS = ("boosting", "linear", "forest")
ROLES = ("window", "actual", "predicted", "score")


def _window(time, days):
    return ((time.dt.date() - time.dt.date().min()).dt.total_days() // days).alias("window")


def _clock(time):
    return time.dt.hour().alias("hour"), time.dt.weekday().alias("weekday")


def flights(data):
    """At take-off: will it land over 15 minutes late, and by how many? By day."""
    time = col("time_hour").dt.convert_time_zone("America/New_York")
    return pl.read_parquet(data / "flights.parquet").select(
        *("dep_delay", "sched_arr_time", "carrier", "origin", "dest", "distance"),
        *(*_clock(time), _window(time, 1)),
        label=col("arr_delay") > 15,
        value="arr_delay",
    )


def bikes(data):
    """Are over 150 bikes hired in the hour, and how many? By week."""
    return pl.read_parquet(data / "bike_sharing_hourly.parquet").select(
        *("hr", "holiday", "weekday", "workingday", "weathersit", "temp", "hum", "windspeed"),
        _window(col("timestamp"), 7),
        label=col("cnt") > 150,
        value="cnt",
    )


def hotel(data):
    """Does the guest make a special request, and what does the room cost? By week."""
    return pl.read_parquet(data / "streams/hotel.parquet").select(
        pl.exclude("t", "avg_price_per_room", "total_of_special_requests"),
        _window(col("t"), 7),
        label=col("total_of_special_requests") > 0,
        value="avg_price_per_room",
    )


def air_quality(data):
    """From cheap sensors: is NO2 over 100, and how much CO is there? By week."""
    rows = pl.read_csv(data / "raw/air_quality_uci.csv", separator=";", infer_schema=False)
    time = (col("Date") + col("Time")).str.to_datetime("%d/%m/%Y%H.%M.%S")

    def number(*names):
        return col(*names).str.replace(",", ".").cast(pl.Float64).replace(-200, None)

    return rows.drop_nulls("Time").select(
        number(*(name for name in rows.columns if name.startswith("PT08")), "T", "RH", "AH"),
        *(*_clock(time), _window(time, 7)),
        label=number("NO2(GT)") > 100,
        value=number("CO(GT)"),
    )


def bank(data):
    """Before a call: will the client subscribe, and how long will it last? By 500 calls."""
    return pl.read_parquet(data / "bank_marketing.parquet").select(
        pl.exclude("y", "duration"),
        window=pl.int_range(pl.len()) // 500,
        label=col("y") == "yes",
        value="duration",
    )


def pollution(data):
    """From the weather: is PM2.5 over 75, and what is it? By week."""
    return pl.read_parquet(data / "streams/pollution.parquet").select(
        pl.exclude("t", "pm2.5"),
        *(*_clock(col("t")), _window(col("t"), 7)),
        label=col("pm2.5") > 75,
        value="pm2.5",
    )


def retail(data):
    """Is an order line for six items or more, and what is their number's logarithm? By day."""
    sales = pl.read_parquet(data / "streams/retail.parquet").filter(col("Quantity") > 0)
    return sales.select(
        *("StockCode", "UnitPrice", "Country", *_clock(col("t")), _window(col("t"), 1)),
        guest=col("CustomerID").is_null(),
        label=col("Quantity") >= 6,
        value=col("Quantity").log(),
    )


def seoul(data):
    """Are over 500 bikes hired in the hour, and how many? By week."""
    rows = pl.read_csv(data / "raw/seoul_bikes.csv", infer_schema_length=None)
    return rows.select(
        pl.exclude("Date", "Rented_Bike_Count", "Seasons"),
        _window(col("Date").str.to_date("%m/%d/%y"), 7),
        label=col("Rented_Bike_Count") > 500,
        value="Rented_Bike_Count",
    )


def scored(table, target, model="boosting", shares=(0.3, 0.5)):
    """The rows after the training part, with ``ROLES``. The reference's windows are negative.

    The first 30% of the windows train the model, and the next 20% are the reference.
    """
    from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing

    table = table.drop_nulls(target)
    trained, served = (int(share * (table["window"].max() + 1)) for share in shares)
    features = table.drop("window", "label", "value")
    words = [name for name, dtype in features.schema.items() if dtype == pl.String]
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(max_categories=30, handle_unknown="ignore"), words),
        remainder=pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()),
        sparse_threshold=0,
    )
    forest = {"n_estimators": 40, "min_samples_leaf": 5, "max_features": 0.3, "random_state": 0}
    classifier, regressor = {
        "boosting": (
            ensemble.HistGradientBoostingClassifier(random_state=0),
            ensemble.HistGradientBoostingRegressor(random_state=0),
        ),
        "linear": (linear_model.LogisticRegression(max_iter=300), linear_model.Ridge()),
        "forest": (
            ensemble.RandomForestClassifier(**forest),
            ensemble.RandomForestRegressor(**forest),
        ),
    }[model]
    rows = features.with_columns(pl.exclude(words).cast(pl.Float64)).to_pandas()
    actual, early = table[target].cast(pl.Float64), (table["window"] < trained).to_numpy()
    fitted = pipeline.make_pipeline(encoder, classifier if target == "label" else regressor)
    fitted.fit(rows[early], actual.to_numpy()[early])
    if target == "label":
        score = fitted.predict_proba(rows[~early])[:, 1]
        outputs = {"score": score, "predicted": (score >= 0.5).astype(np.float64)}
    else:
        outputs = {"predicted": fitted.predict(rows[~early])}
    later = features.with_columns(window=table["window"] - served, actual=actual).filter(~early)
    return later.with_columns(**outputs).sort("window", maintain_order=True)
