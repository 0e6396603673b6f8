import numpy as np
import pytest

from streamlearn.readouts import sgd
from tests import naive


@pytest.mark.parametrize(("width", "scale"), [(16, 1), (48, 0.1), (400, 1)])
def test_scores_match_plain_descent(width, scale):
    rng = np.random.default_rng(0)
    Z, targets = scale * rng.random((200, width), np.float32), rng.integers(0, 3, 200)
    scores = np.empty((200, 3), np.float32)
    sgd.run(np.zeros((3, width), np.float32), Z, targets, 0.05, scores)
    np.testing.assert_allclose(scores, naive.sgd(Z, targets, 3, 0.05), atol=1e-5)
