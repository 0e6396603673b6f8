import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets. Without it the test is skipped, or in CI, fails."""
    folder = os.environ.get("STREAMLEARN_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder).resolve()
    if os.environ.get("CI"):
        pytest.fail("STREAMLEARN_DATA must name the data folder in CI")
    pytest.skip("set STREAMLEARN_DATA to the folder of real data sets")
