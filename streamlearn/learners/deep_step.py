"""One sample through all layers of a deep SOM in a single call, since a call costs as much as a layer.

Each function takes the arrays of the field maps, then those of the top map. A flat model has no field maps.
"""

from typing import Any

import numpy as np
from numba import float32, float64, int64, types

from streamlearn.core.jit import kernel, reads, writes
from streamlearn.encoders.som_kernels import MAPS, learn_last, respond
from streamlearn.readouts import sgd

_ROWS = writes(float32, 2)
# The maps, the linear layer's weights, and room for the activities of the fields and the top, and the scores.
_LAYERS = types.Tuple((*MAPS, *MAPS, _ROWS, _ROWS, _ROWS, _ROWS))


@kernel((_LAYERS, reads(float32, 4)))
def score(layers: Any, frames: np.ndarray) -> None:
    """Overwrite the activities and the scores with those of a lone prepared frame."""
    W, below, above, scores = layers[10:]
    row = frames.reshape(1, -1)
    if len(layers[0]):
        respond(*layers[:5], row, False, below)
        respond(*layers[5:10], below, False, above)
    else:
        respond(*layers[5:10], row, False, above)
    sgd.run(W, above, np.empty(0, np.int64), 0.0, scores)


@kernel((_LAYERS, int64, float64))
def learn(layers: Any, column: int, eta: float) -> None:
    """Learn the frame that was just scored."""
    W, _, above, scores = layers[10:]
    learn_last(layers[:5])
    learn_last(layers[5:10])
    sgd.descend(W, above, column, eta, scores)
