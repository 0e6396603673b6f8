"""When a forgetting readout decays, and how that work is spread over the samples before it.

A decay scales the factor, and then gives each feature back the penalty that it lost: d^3 / 3 multiply-adds
for d features, which can outlast a camera frame many times over. So a wide readout prepares the decayed
factor beside the one in use, a slice of the features with each sample.
"""

import math

import numpy as np
from numba import float64

from streamlearn.core.jit import kernel, writes

_STEP = 1e8  # multiply-adds that one sample may spend on it: a few milliseconds


def period_of(forgetting: float) -> int:
    """The samples from one decay to the next, or 0 if there is none."""
    return max(1, round(0.2 / (1 - forgetting))) if forgetting < 1 else 0


def is_due(left: int, features: int) -> bool:
    """Whether the work must begin, with `left` more samples to come before the decay."""
    return left * _STEP < features**3 / 3


def next_slice(done: int, features: int, count: int, left: int) -> range:
    """The features after the first `done` that fall to `count` samples. Feature j costs (features - j)^2."""
    return range(done, features - math.floor((features - done) * (left / (left + count)) ** (1 / 3)))


@kernel((writes(float64), float64))
def fade(factor: np.ndarray, scale: float) -> None:
    """Scale a factor. What has all but vanished becomes zero, before it can turn into slow denormals."""
    for i in range(len(factor)):
        factor[i] = factor[i] * scale if abs(factor[i]) >= 1e-150 else 0.0
