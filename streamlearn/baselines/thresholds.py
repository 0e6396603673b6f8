"""Thresholds on one number, and the pair control that uses nothing else."""

import numpy as np

from streamlearn.core.archive import State, fill
from streamlearn.core.errors import FormatError
from streamlearn.frames.prepare import Format, Resolution
from streamlearn.learners.classifier import Scores
from streamlearn.learners.framed import FrameClassifier

# Differences are counted in bins that are 0.45% wide, so that the state does not grow with the stream.
_EDGES = np.geomspace(1e-4, 1, 2047)


def best_cuts(counts: np.ndarray) -> np.ndarray:
    """Give each class one stretch of bins, in the order of the rows, so that most samples are in their own.

    `counts` is (classes, bins). Class k gets the bins from `cuts[k]` up to `cuts[k + 1]`. Of equally good
    cuts, the middle one is taken.

    >>> best_cuts(np.array([[5, 1, 0, 0, 1, 0], [0, 0, 0, 0, 3, 4]])).tolist()
    [0, 3, 6]
    """
    below = np.zeros((len(counts), counts.shape[1] + 1), np.int64)
    np.cumsum(counts, axis=1, out=below[:, 1:])
    right, gains = below[0], []  # right[t]: the most samples below bin t that the classes so far get right
    for row in below[1:]:
        gains.append(right - row)
        right = row + np.maximum.accumulate(gains[-1])
    cuts = [counts.shape[1]]
    for gain in reversed(gains):
        allowed = gain[: cuts[-1] + 1]
        best = np.flatnonzero(allowed == allowed.max())
        cuts.append(int(best[len(best) // 2]))
    return np.array([0, *reversed(cuts)])


def pixel_differences(pairs: np.ndarray) -> np.ndarray:
    """The mean absolute difference within each prepared pair, (n, 2, h, w, c)."""
    return np.abs(pairs[:, 0] - pairs[:, 1]).reshape(len(pairs), -1).mean(axis=1, dtype=np.float64)


class PixelThresholdClassifier(FrameClassifier):
    """A control for pair learners: it knows only the mean absolute difference between the two frames.

    With two classes it uses the threshold that is best on all pairs so far. With more, it orders the
    classes by their typical difference and places the best thresholds between them. A class's score is its
    share of the taught pairs between the same two thresholds.

    >>> dark, bright = np.zeros((4, 4)), np.ones((4, 4))
    >>> model = PixelThresholdClassifier()
    >>> model.learn_many([(dark, dark), (dark, bright)], ["same", "different"])
    >>> model.predict_many([(bright, bright), (bright, dark)])
    ['same', 'different']
    """

    pairs = True

    def __init__(self, resolution: Resolution = None) -> None:
        super().__init__(resolution)

    def _build(self, frame_format: Format) -> None:
        self._counts = np.zeros((0, len(_EDGES) + 1), np.int64)

    def _widen(self, classes: int) -> None:
        self._counts = np.pad(self._counts, ((0, classes - len(self._counts)), (0, 0)))

    def _shares(self, bins: np.ndarray) -> np.ndarray:
        totals = self._counts.sum(axis=1)
        taught = np.flatnonzero(totals)
        values = np.zeros((len(bins), len(totals)))
        if len(taught):
            typical = self._counts[taught] @ np.arange(self._counts.shape[1]) / totals[taught]
            order = taught[np.argsort(typical, kind="stable")]
            cuts = best_cuts(self._counts[order])
            stretches = np.searchsorted(cuts, bins, side="right") - 1
            for stretch in set(stretches.tolist()):
                inside = self._counts[:, cuts[stretch] : cuts[stretch + 1]].sum(axis=1, dtype=np.float64)
                inside[order[stretch]] += 0.5  # settles ties, and a stretch that holds no pair
                values[stretches == stretch] = inside / inside.sum()
        return values

    def _score(self, inputs: np.ndarray) -> Scores:
        return Scores(self._shares(np.searchsorted(_EDGES, pixel_differences(inputs))))

    def _learn(self, inputs: np.ndarray, columns: np.ndarray, score: bool) -> Scores | None:
        bins = np.searchsorted(_EDGES, pixel_differences(inputs))
        if not score:
            np.add.at(self._counts, (columns, bins), 1)
            return None
        values = np.empty((len(bins), len(self._counts)))
        for index, column in enumerate(columns):
            values[index] = self._shares(bins[index : index + 1])[0]
            self._counts[column, bins[index]] += 1
        return Scores(values)

    def _get_parts(self) -> State:
        return {"counts": self._counts.copy()}

    def _set_parts(self, state: State) -> None:
        fill(self._counts, state["counts"])
        if self._counts.min(initial=0) < 0:
            raise FormatError("a stored count is negative")
