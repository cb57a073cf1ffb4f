"""Power and false alarms on news text and on handwritten digits, at 1,000 rows a window.

python -m benchmarks.media text --data DIR      # DIR/ag_news.parquet, with label and text
python -m benchmarks.media images --data DIR    # DIR/mnist.npz, with images and labels
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import tidegauge
from benchmarks.trials import ALPHA, print_table, rate
from tidegauge.config.models import Models
from tidegauge.encoding import pretrained

ROWS = 1000
FIRST_SEED = 1000  # Lower seeds chose the autoencoder's size.


def windows(labels: np.ndarray, extra: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint random rows, with a share of the current ones replaced by rows of one class."""
    rng = np.random.default_rng(seed)
    reference, current, spare = np.split(rng.permutation(len(labels)), [ROWS, 2 * ROWS])
    count = round(extra * ROWS)
    current[:count] = spare[labels[spare] == rng.choice(np.unique(labels))][:count]
    return reference, current


def embed_once(texts: pl.Series) -> None:
    """Let the trials share one embedding of each text, which is nearly all of their cost."""
    distinct, began = sorted(texts.unique(), key=len), time.process_time()
    known = dict(zip(distinct, pretrained.embed_texts(distinct, Models().text, "cpu"), strict=True))
    print(f"{len(distinct) / (time.process_time() - began):.0f} texts a CPU second\n")
    pretrained.embed_texts = lambda batch, *_: np.stack([known[text] for text in batch])


def study(
    data: Any, labels: np.ndarray, trials: dict[float, int], **settings: Any
) -> Iterator[list[object]]:
    for extra, count in trials.items():
        began, alarms = time.process_time(), []
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            reference, current = windows(labels, extra, seed)
            result = tidegauge.compare(data[reference], data[current], rng=seed, **settings)
            alarms.append(result.pvalue <= ALPHA)
        yield [f"{extra:.0%}", count, rate(alarms), f"{(time.process_time() - began) / count:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["text", "images"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quiet-trials", type=int, default=100)
    parser.add_argument("--trials", type=int, default=25)
    options = parser.parse_args()
    trials = {0.2: options.trials, 0.1: options.trials, 0.0: options.quiet_trials}
    if options.kind == "text":
        news = pl.read_parquet(options.data / "ag_news.parquet")
        embed_once(news["text"])
        rows = study(news[["text"]], news["label"].to_numpy(), trials, columns={"text": "text"})
    else:
        with np.load(options.data / "mnist.npz") as digits:
            rows = study(digits["images"], digits["labels"], trials)
    print_table(["Rows replaced by one class", "Trials", "Alarms", "CPU seconds a trial"], rows)


if __name__ == "__main__":
    main()
