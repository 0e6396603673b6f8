"""The control that shows how much of a pair task needs no pair."""

from typing import Any

import numpy as np

from streamlearn.frames import Samples
from streamlearn.learners.reservoir import ReservoirPairClassifier


class SecondImageClassifier(ReservoirPairClassifier):
    """The reservoir learner, with the same arguments, shown a blank in place of each pair's first frame.

    Whatever it gets right comes from recognising the second frame, and not from a relation between the two.
    """

    def _inputs(self, X: Samples, first: Any) -> np.ndarray:
        pairs = super()._inputs(X, first)
        pairs[:, 0] = 0
        return pairs
