"""Online learning for image and depth-camera streams.

Each public name is imported on first use, so `import streamlearn` is quick and starts nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamlearn.core.names import PUBLIC

if TYPE_CHECKING:
    pass

__all__ = sorted(PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in PUBLIC:
        raise AttributeError(f"module 'streamlearn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"streamlearn.{PUBLIC[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
