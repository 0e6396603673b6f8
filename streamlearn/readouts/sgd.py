"""A linear layer trained by stochastic gradient descent on one-hot targets."""

import numpy as np
from numba import float32, float64, int64

from streamlearn.core.jit import helper, inline, kernel, reads, writes
from streamlearn.core.simd import LANES32, fma, load, splat, store, total


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    even = odd = splat(np.float32(0))
    for j in range(0, len(a) - LANES32, 2 * LANES32):
        even = fma(load(a, j), load(b, j), even)
        odd = fma(load(a, j + LANES32), load(b, j + LANES32), odd)
    if len(a) % (2 * LANES32):
        even = fma(load(a, len(a) - LANES32), load(b, len(a) - LANES32), even)
    return total(even + odd)


@helper
def score(W: np.ndarray, z: np.ndarray, scores: np.ndarray) -> None:
    for c in range(len(W)):
        scores[c] = _dot(W[c], z)


@helper
def descend(W: np.ndarray, z: np.ndarray, target: int, eta: float, scores: np.ndarray) -> None:
    """W += step (y - p) z for z and its scores p (Hecht and Gepperth, Eq. 4).

    The step is eta, but at most 1 / |z|^2: more would overshoot while all units are still alike and active.
    """
    step = min(eta, 1 / max(_dot(z, z), 1e-30))
    for c in range(len(W)):
        w, error = W[c], splat(np.float32(step * ((c == target) - scores[c])))
        for j in range(0, len(z), LANES32):
            store(w, j, fma(error, load(z, j), load(w, j)))


@kernel((writes(float32, 2), reads(float32, 2), reads(int64), float64, writes(float32, 2)))
def run(W: np.ndarray, Z: np.ndarray, targets: np.ndarray, eta: float, scores: np.ndarray) -> None:
    """Write the scores (n, classes) of the rows of Z. Given targets, each row is learned after it is scored.

    W is (classes, inputs), and inputs are a whole number of vectors. A new class is a new row of zeros.
    """
    for i in range(len(Z)):
        score(W, Z[i], scores[i])
        if len(targets):
            descend(W, Z[i], targets[i], eta, scores[i])
