"""Which detectors run, and with what settings."""

from typing import Any, Self

from pydantic import model_validator

from tidegauge.config.base import Section
from tidegauge.detectors import (
    C2ST,
    C2STM,
    CTT,
    MMD,
    MMDD,
    SSLC2ST,
    SSLC2STM,
    AggregatedCTT,
    Detector,
    LowRankCTT,
    MMDFuse,
    Scan,
    SequentialC2ST,
)

BINS = 256
"""All detectors of a check share one design of about this many bins."""

_SHARED = {"bins", "permutations"}
_DEFAULTS = {name: {"bins": BINS, "least_kept": 16_384} for name in ("ctt", "aggregated_ctt")}


class Detectors(Section):
    """A list of names, or a mapping from names to settings. Only those named run."""

    ssl_c2st_m: SSLC2STM | None = None
    ctt: CTT | None = None
    scan: Scan | None = None
    c2st: C2ST | None = None
    c2st_m: C2STM | None = None
    ssl_c2st: SSLC2ST | None = None
    sequential_c2st: SequentialC2ST | None = None
    low_rank_ctt: LowRankCTT | None = None
    aggregated_ctt: AggregatedCTT | None = None
    mmd: MMD | None = None
    mmd_fuse: MMDFuse | None = None
    mmd_d: MMDD | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str | list | tuple):
            given = dict.fromkeys(map(str, [given] if isinstance(given, str) else given))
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

    def __getitem__(self, name: str) -> Detector:
        return getattr(self, name)


DEFAULT_DETECTORS = Detectors.parse(["ssl_c2st_m", "ctt", "scan"])
