"""Five weeks of a made-up delivery service's orders, whose last day has a fault.

An app release starts to report distance_km in miles, and to drop courier_rating on iOS.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from tidegauge.windows import DAY

START = datetime(2025, 3, 3, tzinfo=UTC)
DAYS = 36
END = START + DAYS * DAY

_MILES_A_KM = 0.621
_CITIES = {"Lisbon": 0.42, "Porto": 0.27, "Braga": 0.14, "Coimbra": 0.1, "Faro": 0.07}


def orders(seed: int = 0) -> pl.DataFrame:
    """Each day has its own weather, demand and weekday, so no two are alike even with no drift."""
    rng = np.random.default_rng(seed)
    table = pl.concat(_day(number, rng) for number in range(DAYS)).sort("ordered_at")
    faulty = pl.col("ordered_at") >= END - DAY
    unit = pl.when(faulty).then(_MILES_A_KM).otherwise(1)
    return table.with_row_index("order_id", offset=500_000).with_columns(
        distance_km=(pl.col("distance_km") * unit).round(2),
        courier_rating=pl.when(~faulty | (pl.col("platform") != "ios")).then("courier_rating"),
    )


def _day(number: int, rng: np.random.Generator) -> pl.DataFrame:
    start = START + number * DAY
    weekend, rain, traffic = start.weekday() >= 5, rng.beta(0.7, 2), rng.normal(1, 0.04)
    rows = rng.poisson(600 * (1 + 0.25 * weekend + 0.2 * rain))
    hour = np.where(rng.random(rows) < 0.4, rng.normal(13, 1.2, rows), rng.normal(20, 1.4, rows))
    items = 1 + rng.poisson(1.6 + 0.25 * weekend, rows)
    distance = rng.gamma(5, 0.6 * rng.normal(1, 0.025), rows)
    minutes = (12 + 3.5 * distance + items) * (traffic + 0.12 * rain) * rng.lognormal(0, 0.15, rows)
    rating = np.clip(rng.normal(5.1 - minutes / 60, 0.35), 1, 5).round(1)
    return pl.DataFrame(
        {
            "ordered_at": [start + min(at / 24, 0.999) * DAY for at in hour],
            "city": rng.choice(
                list(_CITIES), rows, p=rng.dirichlet(300 * np.array([*_CITIES.values()]))
            ),
            "platform": rng.choice(["ios", "android", "web"], rows, p=[0.38, 0.47, 0.15]),
            "is_member": rng.random(rows) < rng.normal(0.3, 0.02),
            "items": items,
            "basket_eur": (items * rng.lognormal(rng.normal(2, 0.03), 0.4, rows)).round(2),
            "distance_km": distance,
            "delivery_minutes": minutes.round(),
            "courier_rating": np.where(rng.random(rows) < 0.08, np.nan, rating),
        },
        nan_to_null=True,
    )
