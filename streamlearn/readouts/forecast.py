"""What the RLS readout says about samples."""

import numpy as np


class Forecast:
    """What the readout knew of each sample before learning it."""

    __slots__ = ("_outputs", "table")

    def __init__(self, table: np.ndarray) -> None:
        self.table, self._outputs = table, table.shape[1] // 3

    @property
    def scores(self) -> np.ndarray:
        """(n, outputs): the ridge prediction."""
        return self.table[:, : self._outputs]

    @property
    def residual(self) -> np.ndarray:
        """(n, outputs): the penalised sum of squared errors of the fit so far."""
        return self.table[:, self._outputs : 2 * self._outputs]

    @property
    def mass(self) -> np.ndarray:
        """(n, outputs): the sum of squared targets so far. For one-hot targets, each class's weighted count."""
        return self.table[:, 2 * self._outputs : -1]

    @property
    def leverage(self) -> np.ndarray:
        """(n,): x'(X'X + ridge I)^-1 x, with the intercept's column in x and X."""
        return self.table[:, -1]
