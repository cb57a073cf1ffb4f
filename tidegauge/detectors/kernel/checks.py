"""Checks on the settings and sizes that the kernel tests take."""

import math
from numbers import Integral, Real

from tidegauge.detectors.design import Design
from tidegauge.errors import InputError

_RANGES = {
    "bandwidths": (1, 8),
    "batch_size": (2, 4096),
    "bins": (4, 4096),
    "features": (2, 2**16),
    "halvings": (0, 16),
    "least_kept": (0, 10**6),
    "oversampling": (0, 10),
    "permutations": (19, 10**6),
    "steps": (1, 10**6),
    "width": (1, 4096),
}


def check_settings(detector: object) -> None:
    """Refuse counts out of range, and other settings that are not positive numbers."""
    problems = []
    for name, value in vars(detector).items():
        if name in _RANGES:
            low, high = _RANGES[name]
            if not (isinstance(value, Integral) and low <= int(value) <= high):
                problems.append(f"{name} is {value!r}; use a whole number from {low} to {high}")
        elif value is None and name == "bandwidth":
            continue
        elif not (isinstance(value, Real) and 0 < float(value) < math.inf):
            problems.append(f"{name} is {value!r}; use a positive number, or leave it out")
    if problems:
        raise InputError("; ".join(problems))


def check_rows(name: str, design: Design, *, most: int) -> None:
    """Refuse at once what a quadratic test would spend hours on."""
    if len(design.rows) > most:
        raise InputError(
            f"{name} compares every two rows and takes at most {most:,}, not "
            f"{len(design.rows):,}; use ctt or aggregated_ctt, or fewer rows"
        )
