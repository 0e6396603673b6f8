"""Alarms for when a learner starts to be wrong more often."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from streamlearn.frames import Label


class Alarm(NamedTuple):
    """The error rate rose from `before` to `after`."""

    time: float
    before: float
    after: float


class Drift:
    """river's ADWIN on the stream of errors. It also fires when error falls, which is no alarm."""

    def __init__(self) -> None:
        from river.drift import ADWIN  # slow to import

        self._detector = ADWIN()
        self.alarms: deque[Alarm] = deque(maxlen=100)
        self.count = 0

    def add(self, predicted: Sequence[Label], y: Sequence[Label]) -> None:
        for guess, label in zip(predicted, y, strict=True):
            if guess is not None and label is not None:
                self._update(guess != label)

    def add_burst(self, correct: int, frames: int) -> None:
        """A burst's frames are near copies, so it counts as one answer: wrong if most of them were."""
        self._update(2 * correct < frames)

    def _update(self, wrong: bool) -> None:
        before = self._detector.estimation
        self._detector.update(float(wrong))
        if self._detector.drift_detected and self._detector.estimation > before:
            self.alarms.append(Alarm(time.time(), before, self._detector.estimation))
            self.count += 1
