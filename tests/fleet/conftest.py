import pytest

import streamlearn as sl
from streamlearn.sources.datasets import digits as bundled


@pytest.fixture(scope="session")
def digits():
    X, y, _ = bundled().read(0, 1500)
    return X, y


@pytest.fixture(scope="session")
def blank(digits):
    """An untaught learner with a frozen map. Tests teach `blank.fresh()`."""
    return sl.warm_up(digits, preset="small")
