"""From class scores to answers. Silent classes score -inf."""

import numpy as np
from numba import float32, float64, types

from streamlearn.core.jit import inline, kernel

_SCORES = [(types.Array(dtype, 2, "A", readonly=True),) for dtype in (float32, float64)]


@inline
def best_column(scores: np.ndarray) -> int:
    """The first of the highest scores, or -1 if all classes are silent."""
    best, top = -1, -np.inf
    for c in range(len(scores)):
        if scores[c] > top:
            best, top = c, scores[c]
    return best


@kernel(*_SCORES)
def best_columns(values: np.ndarray) -> np.ndarray:
    columns = np.empty(len(values), np.int64)
    for i in range(len(values)):
        columns[i] = best_column(values[i])
    return columns


@kernel(*_SCORES)
def positive_shares(values: np.ndarray) -> np.ndarray:
    """The positive parts of each row, normalised. In a row that has none, the highest scores share alike."""
    shares = np.empty(values.shape)
    for i in range(len(values)):
        top, total = values[i, best_column(values[i])], 0.0
        for c in range(values.shape[1]):
            shares[i, c] = max(values[i, c], 0.0) if top > 0 else 1.0 * (values[i, c] == top)
            total += shares[i, c]
        for c in range(values.shape[1]):
            shares[i, c] /= total
    return shares
