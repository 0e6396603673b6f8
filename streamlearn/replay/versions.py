"""Which code made a result."""

import inspect
import platform
import uuid
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from streamlearn.replay.makers import maker_of
from streamlearn.replay.schema import Learner
from streamlearn.sources.indexed import digest, file_digest

_PACKAGES = ("streamlearn", "river", "numpy", "scipy", "numba", "opencv-python-headless", "torch")


@cache
def versions() -> dict[str, str]:
    """Python, the installed packages that results depend on, and a hash of streamlearn's own code."""
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return {**found, "streamlearn code": digest(list(map(file_digest, files)))[:12]}


def code_of(learner: Learner, folder: Path) -> str | None:
    """A hash of the file that defines a user's factory. A function given from Python is new each time."""
    if learner.model:
        return None
    module = inspect.getmodule(maker_of(learner, folder)) if isinstance(learner.factory, str) else None
    file = getattr(module, "__file__", None)
    return file_digest(Path(file)) if file else uuid.uuid4().hex
