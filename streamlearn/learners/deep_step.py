"""One sample through all layers of a deep SOM in a single call, since a call costs as much as a layer."""

from typing import Any

import numpy as np
from numba import boolean, float32, float64, int64, types, uint8

from streamlearn.core.jit import kernel, reads, writes
from streamlearn.encoders.som_kernels import MAPS, learn_last, respond
from streamlearn.readouts import sgd

_ROWS = writes(float32, 2)
# The field maps (none in a flat model), the top map, the linear layer's weights, and room for one sample: its
# pixels, the activities of the fields and of the top, and its scores.
_LAYERS = types.Tuple((*MAPS, *MAPS, _ROWS, _ROWS, _ROWS, _ROWS, _ROWS))


@kernel(*[(_LAYERS, reads(dtype), float64, boolean, int64, float64) for dtype in (uint8, float32)])
def step(layers: Any, pixels: np.ndarray, scale: float, in_hand: bool, column: int, eta: float) -> None:
    """Score `pixels` times `scale`, and learn them as class `column` unless that is negative.

    `in_hand` says that the maps are as the last call left them, and that it learned nothing. If the pixels
    are the same too, they are not scored again.
    """
    W, row, below, above, scores = layers[10:]
    x, changed = row[0], 0
    for j in range(len(x)):
        value = np.float32(pixels[j]) * np.float32(scale)
        changed += value != x[j]
        x[j] = value
    if changed or not in_hand:
        if len(layers[0]):
            respond(*layers[:5], row, False, below)
            row = below
        respond(*layers[5:10], row, False, above)
        sgd.run(W, above, np.empty(0, np.int64), 0.0, scores)
    if column >= 0:
        learn_last(layers[:5])
        learn_last(layers[5:10])
        sgd.descend(W, above, column, eta, scores)
