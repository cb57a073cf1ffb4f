"""A made-up delivery service that moves from cars to bikes, which are late for other reasons."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from tidegauge.windows import DAY

START = datetime(2025, 2, 18, tzinfo=UTC)
ONSET = datetime(2025, 4, 1, tzinfo=UTC)
END = ONSET + 14 * DAY
CHANGE = "the city closes its centre to cars, and most orders go by bike"

_PROMISED_MINUTES = 35


def deliveries(seed: int = 0) -> pl.DataFrame:
    """Each order, and whether it was ``late``. Traffic delays a car, and a climb delays a bike."""
    rng = np.random.default_rng(seed)
    days = (_day(START + number * DAY, rng) for number in range((END - START).days))
    return pl.concat(days).with_row_index("order_id", offset=100_000)


def _day(start: datetime, rng: np.random.Generator) -> pl.DataFrame:
    rows = rng.poisson(600 * (1 + 0.2 * (start.weekday() >= 5)))
    by_bike = rng.random(rows) < rng.normal(0.88 if start >= ONSET else 0.12, 0.01)
    distance, climb = rng.gamma(9, rng.normal(1, 0.015) / 3, rows), rng.gamma(4, 10, rows)
    traffic, items = rng.beta(rng.normal(3, 0.08), 3, rows), 1 + rng.poisson(1.6, rows)
    delay = np.where(by_bike, 6 + 0.35 * climb, 28 * traffic)
    minutes = (12 + items + 1.5 * distance + delay) * rng.lognormal(0, 0.08, rows)
    return pl.DataFrame(
        {
            "ordered_at": [start + at * DAY for at in np.sort(rng.beta(6, 3, rows))],
            "vehicle": np.where(by_bike, "bike", "car"),
            "distance_km": distance.round(2),
            "traffic": traffic.round(2),
            "climb_m": climb.round(),
            "items": items,
            "late": (minutes > _PROMISED_MINUTES).astype(np.int8),
        }
    )
