"""Which detectors run, and with what settings."""

from typing import Any, Self

from pydantic import model_validator

from tidegauge import detectors
from tidegauge.config.base import Section, as_list

BINS = 256
"""All detectors of a check share one design of about this many bins."""

_SHARED = {"bins", "permutations"}
_DEFAULTS = {
    "ctt": {"bins": BINS, "least_kept": 6144, "landmarks": 128},
    "aggregated_ctt": {"bins": BINS, "least_kept": 16_384},
}


class Detectors(Section):
    """A list of names, or a mapping from names to settings. Only those named run."""

    ssl_c2st_m: detectors.SSLC2STM | None = None
    ctt: detectors.CTT | None = None
    scan: detectors.Scan | None = None
    c2st: detectors.C2ST | None = None
    c2st_m: detectors.C2STM | None = None
    ssl_c2st: detectors.SSLC2ST | None = None
    published_ssl_c2st_m: detectors.PublishedSSLC2STM | None = None
    sequential_c2st: detectors.SequentialC2ST | None = None
    low_rank_ctt: detectors.LowRankCTT | None = None
    aggregated_ctt: detectors.AggregatedCTT | None = None
    mmd: detectors.MMD | None = None
    mmd_fuse: detectors.MMDFuse | None = None
    mmd_d: detectors.MMDD | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str | list | tuple):
            given = dict.fromkeys(map(str, as_list(given)))
        if not isinstance(given, dict):
            return given
        for name, options in given.items():
            if isinstance(options, dict) and (shared := _SHARED & set(options)):
                raise ValueError(
                    f"{name} sets {min(shared)}, which all detectors of a check share; remove it"
                )
        return {
            name: _DEFAULTS.get(name, {}) | (options or {})
            if isinstance(options, dict | None)
            else options
            for name, options in given.items()
        }

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if not self.names:
            raise ValueError("names no detector; list at least one, such as ctt")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, detector in self if detector is not None)

    def __getitem__(self, name: str) -> detectors.Detector:
        return getattr(self, name)


DEFAULT_DETECTORS = Detectors.parse(["ssl_c2st_m", "ctt", "scan"])
