import numpy as np
import pytest

from streamlearn.encoders.reservoir import Reservoir
from tests import naive


@pytest.mark.parametrize(
    ("units", "density", "scale"), [(1, 1, 1), (7, 0.5, 0.5), (64, 1, 8), (203, 0.1, 0.5)]
)
def test_states_match_the_dense_recurrence(units, density, scale):
    rng = np.random.default_rng(0)
    reservoir = Reservoir(units, 11, 0.9, density, scale, 0.3, rng)
    pictures = (rng.random((5, 9, 11)) * (rng.random((5, 9, 11)) < 0.6)).astype(np.float32)
    states = reservoir.states(pictures)
    for picture, got in zip(pictures, states, strict=True):
        np.testing.assert_allclose(got, naive.reservoir_states(*reservoir.matrices(), picture), atol=5e-6)
        np.testing.assert_array_equal(got, reservoir.states(picture[None])[0])


@pytest.mark.parametrize("seed", range(3))
def test_radius_and_density_are_as_asked(seed):
    W, W_in, _ = Reservoir(300, 4, 0.5, 0.1, 0.25, 1, np.random.default_rng(seed)).matrices()
    assert np.abs(np.linalg.eigvals(W)).max() == pytest.approx(0.5, rel=3e-3)
    assert (W != 0).mean() == 0.1
    assert 0.24 < np.abs(W_in).max() <= 0.25
