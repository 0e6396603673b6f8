"""Exact predictions from rows that are held back from the factor.

Folding in one row costs as much memory traffic as folding in dozens, so rows wait. With V their whitened
features, L L' = I + V V', and E = L^-1 (Y - V Z), a row with whitened features v has

    g = L^-1 V v,    scores = v'Z + g'E,    leverage = v'v - g'g,

and learning it adds [g sqrt(1 + leverage)] to L. One sample and a block take the same steps.
"""

import math

import numpy as np
from numba import float64, int64, uint64

from streamlearn.core.jit import helper, inline, kernel, reads, writes
from streamlearn.core.simd import LANES64, copy, fma, line_start, load, splat, total
from streamlearn.readouts.factor import LINK_SCRATCH, TILE, pack, sweep
from streamlearn.readouts.marks import mark
from streamlearn.readouts.survey import bounded

# Holding a row costs about 1e-16 v'v of precision in later scores, so rows past this are folded in at once.
WILD = 1e8
HELD, PROBED, TILES, BIAS = range(4)  # the entries of a cursor


@inline
def _dot(rows: np.ndarray, i: int, j: int, length: int) -> float:
    a, b = i * rows.shape[1], j * rows.shape[1]
    s0 = s1 = s2 = splat(0.0)
    for k in range(0, length, TILE):
        s0 = fma(load(rows, a + k), load(rows, b + k), s0)
        s1 = fma(load(rows, a + k + LANES64), load(rows, b + k + LANES64), s1)
        s2 = fma(load(rows, a + k + 2 * LANES64), load(rows, b + k + 2 * LANES64), s2)
    return total(s0 + s1 + s2)


@helper
def as_queries(X: np.ndarray, bias: float, queries: np.ndarray) -> None:
    """Write rows [bias x 0] for `sweep` to whiten."""
    for i in range(len(X)):
        queries[i, 0] = bias
        copy(X[i], queries[i, 1:])
        queries[i, 1 + X.shape[1] :] = 0


@helper
def resolve(
    white: np.ndarray,
    lower: np.ndarray,
    totals: np.ndarray,
    tiles: int,
    held: int,
    Y: np.ndarray,
    out: np.ndarray,
) -> tuple[int, bool]:
    """Forecast the whitened rows that follow the `held` ones and, given `Y`, hold each after its forecast.

    A held row of `white` is [v E], and `lower` is L by columns. `totals` is each output's residual and mass.
    A row of `out` is [scores totals leverage]. Stops after holding a wild row; gives the rows done, and why.
    """
    split, outputs = tiles * TILE, totals.shape[1]
    first, g = held, lower[-1]
    for i in range(len(out)):
        row, scores = first + i, out[i, :outputs]
        for j in range(held):
            g[j] = _dot(white, j, row, split)
        leverage = length = _dot(white, row, row, split)
        rest = white[row, split:]
        for c in range(outputs):
            scores[c], out[i, outputs + c], out[i, 2 * outputs + c] = -rest[c], totals[0, c], totals[1, c]
        for j in range(held):
            g[j] = share = g[j] * lower[j, j]  # the diagonal holds reciprocals
            leverage -= share * share
            later, column, errors = g[j + 1 : held], lower[j, j + 1 :], white[j, split:]
            for k in range(len(later)):
                later[k] -= share * column[k]
            for c in range(outputs):
                scores[c] += share * errors[c]
        out[i, -1] = leverage = max(leverage, 0.0)
        if len(Y):
            for j in range(held):
                lower[j, held] = g[j]
            lower[held, held] = scale = 1 / math.sqrt(1 + leverage)
            for c in range(outputs):
                rest[c] = (Y[i, c] - scores[c]) * scale
                totals[0, c] += rest[c] * rest[c]
                totals[1, c] += Y[i, c] * Y[i, c]
            held += 1
            if length > WILD:
                return i + 1, True
    return len(out), False


@kernel((writes(float64), reads(float64, 2), reads(float64, 2), writes(int64), int64))
def fold(
    factor: np.ndarray, held_x: np.ndarray, held_y: np.ndarray, cursor: np.ndarray, all_tiles: int
) -> None:
    """Move the held rows into the factor."""
    held, tiles = cursor[HELD], cursor[TILES]
    cursor[HELD] = cursor[PROBED] = 0
    if held:
        raw = np.empty(all_tiles * held * TILE + 8)
        rows = raw[line_start(raw) :][: len(raw) - 8].reshape(all_tiles, held, TILE)
        first = np.full(held, float(cursor[BIAS]))
        pack(first, held_x[:held], held_y[:held], tiles, rows, np.zeros(all_tiles * TILE))
        links = np.empty(4 * tiles * TILE + LINK_SCRATCH)
        sweep(factor, tiles, np.empty((0, 0)), rows, links, 1.0, 0, all_tiles)


@helper
def _same(a: np.ndarray, b: np.ndarray) -> bool:
    differences = 0
    for j in range(len(a)):
        differences += a[j] != b[j]
    return differences == 0


_MATRIX = writes(float64, 2)


@kernel(
    (
        writes(float64),
        *[_MATRIX] * 5,
        writes(uint64),
        writes(int64),
        reads(float64, 2),
        reads(float64, 2),
        _MATRIX,
    ),
    borrows=True,
)
def step(
    factor: np.ndarray,
    held_x: np.ndarray,
    held_y: np.ndarray,
    white: np.ndarray,
    lower: np.ndarray,
    totals: np.ndarray,
    sketch: np.ndarray,
    cursor: np.ndarray,
    X: np.ndarray,
    Y: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Forecast each row into `out` and, unless `Y` is empty, learn it. False, with no change, for bad values.

    A lone row that was just forecast is not whitened again when it comes back to be learned.
    """
    if not (bounded(X) and bounded(Y)):
        return False
    tiles, all_tiles, capacity, learn = cursor[TILES], white.shape[1] // TILE, len(held_x), len(Y) > 0
    done = 0
    while done < len(X):
        held = cursor[HELD]
        stop = min(len(X), done + (capacity - held if learn else capacity))
        if not (cursor[PROBED] and len(X) == 1 and _same(held_x[held], X[0])):
            queries = white[held : held + stop - done]
            as_queries(X[done:stop], cursor[BIAS], queries)
            sweep(factor, tiles, queries, factor[:0].reshape(0, 0, 0), factor[:0], 1.0, 0, all_tiles)
        count, wild = resolve(white, lower, totals, tiles, held, Y[done:stop], out[done:stop])
        for i in range(count if learn else 1):
            copy(X[done + i], held_x[held + i])
            if learn:
                copy(Y[done + i], held_y[held + i])
        cursor[PROBED] = not learn
        if learn:
            cursor[HELD] += count
            if wild or cursor[HELD] == capacity:
                fold(factor, held_x, held_y, cursor, all_tiles)
        done += count
    if learn:
        mark(sketch, X, True)
    return True
