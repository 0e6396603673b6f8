"""A decision rule that gives a rare class its due, with novelty and probabilities, from a ridge fit alone.

Ridge on one-hot targets gives a class with few examples small scores, even on those examples. Their mean
score, the class's fit, is f = 1 - RSS / n. For a sample with scores s and leverage h,

    value      s / (max(f - 2.5 (1 - f) min(h, 0.05), f / 2) + 0.01)
    distance   sqrt(ridge (h - 1 / samples))
    novelty    hypot(distance / 0.38, max(0, 1 - max(s / (f + 0.01))) / 0.45)

An example left out of the fit would score about (1 - f) h less, which is what the first line allows for.
Features have unit length, so the distance is the part of a sample that no mix of the examples explains.
"""

import numpy as np

from streamlearn.core.errors import check_positive
from streamlearn.frames import Sample, Samples
from streamlearn.learners.classifier import Scores
from streamlearn.learners.ridge import RidgeClassifier
from streamlearn.readouts.forecast import Forecast
from streamlearn.readouts.rls import check_settings

RIDGE = 0.01
_OPTIMISM = 2.5
_MOST_LEVERAGE = 0.05  # past this every class has few examples, and the allowance would only add noise
_LEAST_FIT = 0.01  # so that a stray label among many equal frames does not take them over
_FAR = 0.38
_WEAK = 0.45


class BalancedClassifier(RidgeClassifier):
    """A ridge classifier on features of about unit length."""

    def _configure(self, ridge: float, forgetting: float, novelty_threshold: float) -> None:
        check_settings(ridge, forgetting)
        check_positive("novelty_threshold", novelty_threshold)
        self.ridge = ridge
        self.forgetting = forgetting
        self.novelty_threshold = novelty_threshold

    def _decide(self, forecast: Forecast) -> Scores:
        scores, mass, leverage = forecast.scores, forecast.mass, forecast.leverage
        misfit = np.minimum(np.maximum(forecast.residual, 0) / np.maximum(mass, 1e-100), 1)
        fit = 1 - misfit
        allowance = misfit * (_OPTIMISM * np.minimum(leverage, _MOST_LEVERAGE))[:, None]
        values = scores / (np.maximum(fit - allowance, fit / 2) + _LEAST_FIT)
        strengths = scores / (fit + _LEAST_FIT)
        if self._classes.hidden:
            strengths[:, list(self._classes.hidden)] = 0
        weakness = np.maximum(1 - strengths.max(axis=1, initial=0), 0)
        distance = np.sqrt(self.ridge * np.maximum(leverage - 1 / np.maximum(mass.sum(axis=1), 1e-100), 0))
        return Scores(values, np.hypot(distance / _FAR, weakness / _WEAK))

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        """A power of the values. It grows with the number of classes, whose chance scores would add up."""
        speaking = values > -np.inf
        power = np.maximum(3.0, 1.4 * np.log(speaking.sum(axis=1, keepdims=True)))
        positive = np.logaddexp(0, 50 * values) + 1e-30  # a soft max(0, value), so that order is kept
        shares = (positive / positive.max(axis=1, keepdims=True)) ** power * speaking
        return shares / shares.sum(axis=1, keepdims=True)

    def novelty_one(self, x: Sample) -> float:
        """How unlike everything taught a sample is: 0 or more, and infinite before anything was taught.

        Above `novelty_threshold`, `answer_one` calls the sample unknown.
        """
        return float(self.novelty_many([x])[0])

    def novelty_many(self, X: Samples) -> np.ndarray:
        chunks = self._score_chunks(X)
        parts = [np.full(len(values), np.inf) if novelty is None else novelty for values, novelty in chunks]
        return np.concatenate([np.zeros(0), *parts])
