import pytest

import streamlearn as sl


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    """Keep the default checkpoints of these tests and their processes out of the user's own."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    return tmp_path / "share" / "streamlearn"


@pytest.fixture(scope="session")
def digits():
    return sl.open_source("digits").read(0, 2000)[:2]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"
