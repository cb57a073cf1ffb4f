"""Other drift tests, each taking two frames and a seed and saying whether it found drift."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.trials import ALPHA


def _is_number(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and values.n_unique() > 20


def _chi_squared(values: pl.Series, rows: int) -> float:
    codes = values.rank("dense").fill_null(0).to_numpy()
    table = np.array(
        [np.bincount(part, minlength=codes.max() + 1) for part in np.split(codes, [rows])]
    )
    return stats.chi2_contingency(table[:, table.any(axis=0)], correction=False).pvalue


def per_column(reference: pl.DataFrame, current: pl.DataFrame, seed: int) -> bool:
    """Kolmogorov-Smirnov for numbers, chi-squared for levels and for nulls, and Bonferroni."""
    pvalues, rows = [], len(reference)
    for values in pl.concat([reference, current], how="vertical_relaxed"):
        if not _is_number(values):
            pvalues.append(_chi_squared(values, rows))
            continue
        parts = values[:rows].drop_nulls(), values[rows:].drop_nulls()
        pvalues.append(stats.ks_2samp(*parts, method="asymp").pvalue)
        if values.has_nulls():
            pvalues.append(_chi_squared(values.is_null().cast(pl.Int8), rows))
    return min(pvalues) * len(pvalues) <= ALPHA


def boosted_classifier(reference: pl.DataFrame, current: pl.DataFrame, seed: int) -> bool:
    """Gradient boosting trained on half of the rows, and a rank test of its scores on the rest."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    pooled = pl.concat([reference, current], how="vertical_relaxed")
    words = [values.dtype == pl.String for values in pooled]
    x = pooled.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()
    y = np.arange(len(x)) >= len(reference)
    train = np.random.default_rng(seed).permutation(len(x)) % 2 == 0
    model = HistGradientBoostingClassifier(
        max_iter=50,
        max_leaf_nodes=8,
        min_samples_leaf=5,
        categorical_features=words,
        random_state=seed,
    )
    scores = model.fit(x[train], y[train]).decision_function(x[~train])
    held_out = y[~train]
    return (
        stats.mannwhitneyu(scores[held_out], scores[~held_out], alternative="greater").pvalue
        <= ALPHA
    )


def goodpoints_ctt(reference: pl.DataFrame, current: pl.DataFrame, seed: int) -> bool:
    """Its authors' CTT on standardised numbers, one-hot levels and null flags."""
    from goodpoints.ctt import ctt

    parts = []
    for values in pl.concat([reference, current], how="vertical_relaxed"):
        if _is_number(values):
            standard = (values - values.mean()) / values.std()
            parts += [standard.fill_null(0).to_numpy(), values.is_null().to_numpy()]
        else:
            parts.append(values.to_dummies().to_numpy())
    x = np.ascontiguousarray(np.column_stack(parts), dtype=np.float64)
    pairs = np.random.default_rng(seed).choice(len(x), (2, 1000))
    bandwidth = np.median(np.linalg.norm(x[pairs[0]] - x[pairs[1]], axis=1))
    rows = len(reference)
    result = ctt(
        x[:rows],
        x[rows:],
        2,
        B=199,
        s=32,
        lam=bandwidth,
        alpha=ALPHA,
        null_seed=seed,
        statistic_seed=seed,
    )
    return np.random.default_rng(seed).random() < result.rejects


class Evidently:
    """``DataDriftPreset`` in a process of its own, since it needs an older pandas."""

    def __init__(self, process: subprocess.Popen, folder: Path) -> None:
        self.process, self.folder = process, folder

    def report(self, reference: pl.DataFrame, current: pl.DataFrame) -> dict:
        """The ``share`` of columns that drifted, and the ``seconds`` that the preset took."""
        reference.write_parquet(self.folder / "reference.parquet")
        current.write_parquet(self.folder / "current.parquet")
        print(self.folder, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@contextmanager
def evidently(python: Path) -> Iterator[Evidently]:
    command = [python, "-I", Path(__file__).with_name("evidently_worker.py")]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process,
    ):
        yield Evidently(process, Path(folder))
