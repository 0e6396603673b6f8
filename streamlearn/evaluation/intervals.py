"""A measure over seeds: its mean, its spread and a confidence interval for the mean."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple


class Interval(NamedTuple):
    """The mean lies within `mean +- margin` with 95% confidence (Student's t). One seed has no spread."""

    mean: float
    deviation: float | None
    margin: float | None
    seeds: int


def interval(values: Iterable[float | None]) -> Interval | None:
    """Summarise the values that exist.

    >>> [round(part, 2) for part in interval([1.0, 2.0, None, 3.0])]
    [2.0, 1.0, 2.48, 3]
    """
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return Interval(known[0], None, None, 1) if known else None
    from scipy.special import stdtrit

    deviation, count = statistics.stdev(known), len(known)
    margin = float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
    return Interval(statistics.fmean(known), deviation, margin, count)
