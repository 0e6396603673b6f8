"""Recursive least squares whose weights are those of batch ridge regression after every sample."""

import copy
import math
from collections.abc import Iterable

import numpy as np

from streamlearn.core.archive import State, fill
from streamlearn.core.errors import FormatError, InputError, check_positive, check_whole
from streamlearn.core.limits import check_model_bytes
from streamlearn.core.simd import aligned, aligned_empty, aligned_zeros
from streamlearn.core.threads import in_relay, share
from streamlearn.readouts import decay, held
from streamlearn.readouts.factor import TILE, exchange, factor_size
from streamlearn.readouts.forecast import Forecast
from streamlearn.readouts.jobs import NOTHING, ROWS, Job, in_groups, run_jobs, steps_in, worth_threads
from streamlearn.readouts.marks import EMPTY, SLOTS, mark, row_hash
from streamlearn.readouts.survey import Survey, check_values, mean_rows, refusal, survey

_FREE = 1e-30  # the root of the intercept's penalty: as good as none, and never a division by zero
# Rows to hold, by width. Each adds to the next one's cost, and folding them must fit within a camera frame.
_HELD_ROWS = ((64, 16), (400, 32), (2500, 48), (math.inf, 24))


def check_settings(ridge: object, forgetting: object) -> None:
    check_positive("ridge", ridge)
    check_positive("forgetting", forgetting, high=1)


class RLS:
    """Ridge regression from `features` inputs to `outputs` targets, with an unpenalised intercept.

    A sample is a row, X (n, features), or a group of rows with one target, X (n, rows, features). A group is
    forecast by its mean row, from earlier samples alone. A row costs 3 features^2 operations.

    With `forgetting` f below 1, whenever the number of samples reaches a multiple of `period`, every sample
    so far has its weight multiplied by f^period. The penalty stays `ridge`.
    """

    def __init__(
        self,
        features: int,
        ridge: float,
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        outputs: int = 0,
    ) -> None:
        self.ridge, self.fit_intercept, self.forgetting = float(ridge), bool(fit_intercept), float(forgetting)
        self.period = decay.period_of(forgetting)
        self._decayed: RLS | None = None  # this readout as the next decay will leave it, while in the making
        self._restored = 0  # the features that have their penalty back in it
        self._allocate(features, outputs)
        self.samples = 0
        self.sketch = np.full(SLOTS, EMPTY)
        self.openings: set[int] = set()  # the first row of this stream, and of each that was merged in

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, _factor=aligned(state["_factor"]), _white=aligned(state["_white"]))

    def _allocate(self, features: int, outputs: int) -> None:
        """Start over with no rows. Column 0 is the intercept's, and spare columns fill the last tiles."""
        tiles = features // TILE + 1
        all_tiles = tiles + max(1, -(-outputs // TILE))  # the first class must not cost a new factor
        size = factor_size(tiles, all_tiles)
        check_model_bytes(8 * size, f"a readout of {features:,} features and {outputs:,} outputs")
        capacity = next(rows for below, rows in _HELD_ROWS if tiles * TILE < below)
        self._factor = aligned_zeros((size,), np.float64)
        for tile in range(tiles):
            end = factor_size(tiles, tile + 1)
            self._factor[end - TILE * TILE : end : TILE + 1] = math.sqrt(self.ridge)
        if self.fit_intercept:
            self._factor[0] = _FREE
        self.features, self.outputs, self._tiles, self._all_tiles = features, outputs, tiles, all_tiles
        self._held_x, self._held_y = np.zeros((capacity, features)), np.zeros((capacity, outputs))
        self._white = aligned_zeros((2 * capacity, all_tiles * TILE), np.float64)
        self._lower = np.zeros((capacity + 1, capacity))
        self._totals, self._table = np.zeros((2, outputs)), np.zeros((1, 3 * outputs + 1))
        self._cursor = np.array([0, 0, tiles, self.fit_intercept], np.int64)

    def resize(self, features: int, outputs: int) -> None:
        """Add features or outputs. They count as zero in every earlier sample, which is exact."""
        more, extra = features - self.features, outputs - self.outputs
        if more:
            self._decayed, self._restored = None, 0
        elif self._decayed:
            self._decayed.resize(features, outputs)
        if features < self._tiles * TILE and outputs <= (self._all_tiles - self._tiles) * TILE:
            self._held_x = np.pad(self._held_x, ((0, 0), (0, more)))
            self._held_y = np.pad(self._held_y, ((0, 0), (0, extra)))
            self._totals = np.pad(self._totals, ((0, 0), (0, extra)))
            self.features, self.outputs, self._table = features, outputs, np.zeros((1, 3 * outputs + 1))
            return
        wider = copy.copy(self)
        wider._allocate(features, outputs)
        self._fold()
        if wider._tiles == self._tiles:
            wider._factor[: len(self._factor)] = self._factor
        else:
            exchange(wider._factor, wider._tiles, *self._export(), False)
        wider._totals[:, : self.outputs] = self._totals
        vars(self).update(vars(wider))

    def predict(self, X: np.ndarray) -> Forecast:
        """Forecast samples. The steps of a relay may do so side by side."""
        X = self._rows(mean_rows(X))
        out = np.empty((len(X), 3 * self.outputs + 1))
        grain = 4 * math.ceil(3 / steps_in(4, self._factor))
        if len(X) <= grain and not in_relay():
            self._step(X, NOTHING, out)
        else:
            share(lambda a, b: self._reader(b - a)._step(X[a:b], NOTHING, out[a:b]), len(X), grain)
        return Forecast(out)

    def _reader(self, count: int) -> "RLS":
        """A twin with scratch space of its own, to forecast `count` rows."""
        twin, rows = copy.copy(self), self._cursor[held.HELD]
        twin._held_x, twin._lower = np.empty_like(self._held_x), self._lower.copy()
        twin._white = aligned_empty((rows + min(count, len(self._held_x)), self._white.shape[1]), np.float64)
        twin._white[:rows], twin._cursor = self._white[:rows], self._cursor.copy()
        twin._cursor[held.PROBED] = 0
        return twin

    def estimate(self, X: np.ndarray) -> np.ndarray:
        """The scores alone, which for many samples is far quicker than `predict`."""
        if len(X) < 512 or X.ndim == 3:
            return self.predict(X).scores
        X = self._rows(X)
        check_values(X)
        weights, intercept = self.solution()
        return X @ weights + intercept

    def learn(self, X: np.ndarray, Y: np.ndarray, forecast: bool = False) -> Forecast | None:
        """Learn samples with float64 targets Y (n, outputs), and if asked, forecast each one first."""
        X, count = self._rows(X), len(X)
        if Y.shape != (count, self.outputs):
            raise InputError(f"the targets have shape {Y.shape}, not {(count, self.outputs)}")
        out = np.empty((count, 3 * self.outputs + 1)) if forecast or count < 8 else None
        if count == 1 and X.ndim == 2 and self.samples and not self.period:
            self.learn_row(X, Y)
            out = self._table.copy()
        elif count:
            self._learn_block(X, Y, out)
        return Forecast(out) if forecast and out is not None else None

    def score_row(self, row: np.ndarray) -> np.ndarray:
        """`predict` for a C-ordered float64 row (1, features), as a table that the next call overwrites.

        This and `learn_row` leave out the checks and allocations, which on few features are most of the work.
        """
        self._step(row, NOTHING, self._table)
        return self._table

    def learn_row(self, row: np.ndarray, targets: np.ndarray) -> None:
        if self.period or not self.samples:
            self.learn(row, targets)
        else:
            self._step(row, targets, self._table)
            self.samples += 1

    def unlearn(self, X: np.ndarray, Y: np.ndarray) -> None:
        """Take back samples that were learned, as if they had never come."""
        if self.period:
            raise InputError("undo is not possible while forgetting is on: old samples have lost weight")
        X = self._rows(X)
        check_values(X)
        check_values(Y)
        if len(X) >= self.samples:
            if len(X) > self.samples:
                raise InputError(f"{len(X)} samples cannot be undone: only {self.samples} were learned")
            vars(self).update(vars(RLS(self.features, self.ridge, self.fit_intercept, outputs=self.outputs)))
            return
        after = self._folded()
        after._run(after._jobs(X, Y, NOTHING, None), -1.0)
        if not np.isfinite(after._factor).all():
            raise InputError("this sample cannot be undone: it was not learned")
        mark(after.sketch, mean_rows(X), False)
        after.samples -= len(X)
        vars(self).update(vars(after))

    def merge(self, other: "RLS", features: Iterable[int], outputs: Iterable[int]) -> None:
        """Add the samples of a readout with equal settings, given where its features and outputs are here."""
        features = list(features)
        self._add(other, features, list(outputs), 1)
        self._penalise(features, -self.ridge)  # each factor held the penalty once
        self.sketch = np.minimum(self.sketch, other.sketch)
        self.openings = self.openings | other.openings

    def take_away(self, part: "RLS", features: Iterable[int], outputs: Iterable[int]) -> None:
        """Take out one copy of a readout's samples, which merging has brought in twice."""
        features = list(features)
        self._fold()
        self._penalise(features, self.ridge)  # the part's factor takes the penalty with it
        self._add(part, features, list(outputs), -1)
        if not np.isfinite(self._factor).all():
            raise InputError("it no longer holds the samples that it started from")

    def _add(self, other: "RLS", features: list[int], outputs: list[int], sign: int) -> None:
        """Learn or unlearn the rows of another's factor, which stand for its samples and its penalty."""
        theirs = other._folded()
        R, Z = theirs._dense()
        X, Y = np.zeros((len(R), self.features)), np.zeros((len(R), self.outputs))
        X[:, features], Y[:, outputs] = R[:, 1:], Z
        self._fold()
        mass = self._totals[1].copy()
        self._run(in_groups(R[:, 0] * self.fit_intercept, X, Y), float(sign))
        self._totals[1] = mass
        self._totals[:, outputs] += sign * theirs._totals
        self.samples += sign * other.samples

    def solution(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights (features, outputs) and the intercept (outputs,)."""
        from scipy.linalg import solve_triangular

        weights = solve_triangular(*self._folded()._dense(), check_finite=False)
        return weights[1:], weights[0]

    def _rows(self, X: np.ndarray) -> np.ndarray:
        if X.shape[-1] != self.features:
            raise InputError(f"a sample has {X.shape[-1]} features, but earlier ones had {self.features}")
        return np.ascontiguousarray(X, X.dtype if X.ndim == 3 and X.dtype == np.float32 else np.float64)

    def _step(self, X: np.ndarray, Y: np.ndarray, out: np.ndarray | None) -> None:
        if not held.step(
            self._factor, self._held_x, self._held_y, self._white, self._lower, self._totals, self.sketch,
            self._cursor, X, Y, out,
        ):  # fmt: skip
            raise refusal()

    def _fold(self) -> None:
        held.fold(self._factor, self._held_x, self._held_y, self._cursor, self._all_tiles)

    def _folded(self) -> "RLS":
        """A copy with no held rows, so that looking at the factor changes no later rounding."""
        twin = copy.deepcopy(self)
        twin._fold()
        return twin

    def _learn_block(self, X: np.ndarray, Y: np.ndarray, out: np.ndarray | None) -> None:
        """Rows that need forecasts go through `held`, unless they are enough for several threads."""
        check_values(Y)
        stretch = min(len(X), self.period or len(X))
        many = stretch >= 2 * len(self._held_x) and worth_threads(stretch, self._factor, self._tiles)
        if X.ndim == 2 and out is not None and not many:
            check_values(X)
            means = None
        else:
            block = survey(X)
            self.sketch = np.minimum(self.sketch, block.sketch)
            means = block.means if X.ndim == 3 or out is None or self._is_tame(block) else None
        if not self.samples:
            self.openings = {int(row_hash(np.append(X[0], Y[0].sum())))}
        start = 0
        while start < len(X):
            stop = min(len(X), start + self.period - self.samples % self.period) if self.period else len(X)
            x, y, table = X[start:stop], Y[start:stop], None if out is None else out[start:stop]
            if means is None:
                self._step(x, y, table)
            else:
                self._fold()
                self._run(self._jobs(x, y, means[start:stop], table), 1.0)
            self.samples += stop - start
            if self.period:
                self._approach_decay(x, y)
            start = stop

    def _is_tame(self, block: Survey) -> bool:
        """Whether no row can turn out wild, so that jobs may overlap."""
        self._fold()
        at_zero = self.predict(np.zeros((1, self.features))).leverage[0]
        return bool(2 * (at_zero + block.longest / self.ridge) < held.WILD)

    def _jobs(
        self, X: np.ndarray, Y: np.ndarray, means: np.ndarray, out: np.ndarray | None, one: float = 1.0
    ) -> list[Job]:
        first = np.full(X.shape[:-1], one * self.fit_intercept)
        if X.ndim == 2:
            return in_groups(first, X, Y, out, ROWS if out is None else len(self._held_x))
        Y = Y[:, None].repeat(X.shape[1], axis=1)
        if out is None:
            return in_groups(first.ravel(), X.reshape(first.size, -1), Y.reshape(first.size, -1))
        return [Job(first, X, Y, means[:, None], out[:, None])]

    def _run(self, jobs: list[Job], sign: float) -> None:
        self._cursor[held.PROBED] = 0
        run_jobs(self._factor, self._tiles, self._all_tiles, self._totals, jobs, sign)

    def _penalise(self, features: Iterable[int], amount: float) -> None:
        columns = sorted(features)
        X = np.zeros((len(columns), self.features))
        X[np.arange(len(columns)), columns] = math.sqrt(abs(amount))
        jobs = in_groups(np.zeros(len(X)), X, np.zeros((len(X), self.outputs)))
        self._run(jobs, math.copysign(1.0, amount))

    def _approach_decay(self, X: np.ndarray, Y: np.ndarray) -> None:
        """Do the share of the next decay that falls to samples which were just learned."""
        left, weight = -self.samples % self.period, self.forgetting**self.period
        if after := self._decayed:
            root = math.sqrt(weight)
            after._run(after._jobs(root * X.astype(np.float64), root * Y, NOTHING, None, root), 1.0)
        elif left and not decay.is_due(left, self.features):
            return
        else:
            after = self._folded() if left else self
            after._fade(weight)
        features = decay.next_slice(self._restored, self.features, len(X), left)
        after._penalise(features, (1 - weight) * self.ridge)
        self._decayed, self._restored = (after, features.stop) if left else (None, 0)
        if not left:
            self._factor, self._totals, self._cursor = after._factor, after._totals, after._cursor

    def _fade(self, weight: float) -> None:
        """Scale the weight of every sample, and with it the penalty."""
        self._fold()
        decay.fade(self._factor, math.sqrt(weight))
        self._totals *= weight
        last = factor_size(self._tiles, self._tiles) - TILE * TILE
        spare = last + (self.features % TILE + 1) * (TILE + 1)
        self._factor[spare : last + TILE * TILE : TILE + 1] = math.sqrt(self.ridge)
        if not self.fit_intercept:
            self._factor[0] = math.sqrt(self.ridge)

    def _export(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.features + 1
        triangle, targets = np.empty(size * (size + 1) // 2), np.empty((self.outputs, size))
        exchange(self._factor, self._tiles, triangle, targets, True)
        return triangle, targets

    def _dense(self) -> tuple[np.ndarray, np.ndarray]:
        triangle, targets = self._export()
        transposed = np.zeros((self.features + 1,) * 2)
        transposed[np.tri(len(transposed), dtype=bool)] = triangle
        return transposed.T, targets.T

    def get_state(self) -> State:
        triangle, targets = self._export()
        count = self._cursor[held.HELD]
        return {
            "triangle": triangle,
            "targets": targets,
            "held_x": self._held_x[:count].copy(),
            "held_y": self._held_y[:count].copy(),
            "totals": self._totals.copy(),
            "samples": self.samples,
            "sketch": self.sketch.copy(),
            "openings": sorted(self.openings),
        }

    def set_state(self, state: State) -> None:
        """Take over a state, on a new readout of the same size."""
        count = len(state["held_x"])
        arrays = dict(zip(("triangle", "targets"), self._export(), strict=True))
        arrays |= {"held_x": np.empty((count, self.features)), "held_y": np.empty((count, self.outputs))}
        for name, array in arrays.items():
            fill(array, state[name])
        ends = np.cumsum(np.arange(1, self.features + 2)) - 1
        if not (arrays["triangle"][ends] > 0).all():
            raise FormatError("the stored factor is singular")
        check_whole("the stored number of samples", state["samples"], low=0)
        exchange(self._factor, self._tiles, arrays["triangle"], arrays["targets"], False)
        self._step(arrays["held_x"], arrays["held_y"], np.empty((count, 3 * self.outputs + 1)))
        fill(self._totals, state["totals"])
        fill(self.sketch, state["sketch"])
        self.samples, self.openings = state["samples"], {int(digest) for digest in state["openings"]}
