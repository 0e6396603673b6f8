"""The part of each frame that a learner looks at."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from river import base

from streamlearn.core import archive
from streamlearn.core.archive import StrPath
from streamlearn.core.errors import InputError, check_positive
from streamlearn.frames import Depth, Samples, check_frame


class Crop(NamedTuple):
    """Edges as shares of the frame's width and height, so that one crop suits any frame size."""

    left: float
    top: float
    right: float
    bottom: float

    def cut(self, x: Any, pair: bool = False) -> Any:
        """A view of the chosen part of a frame, or of both frames of a pair."""
        if isinstance(x, tuple) or (pair and isinstance(x, list | np.ndarray)):
            return tuple(map(self.cut, x))
        frame = check_frame(x)
        part = _span(self.top, self.bottom, frame.shape[0]), _span(self.left, self.right, frame.shape[1])
        return Depth(frame.array[part], frame.units_per_metre) if isinstance(frame, Depth) else frame[part]

    def cut_many(self, X: Samples, pairs: bool) -> list[Any]:
        """Cut each sample. One that is no frame stays as it is, for the learner to refuse."""
        samples = list(X)
        for index, x in enumerate(samples):
            with suppress(InputError):
                samples[index] = self.cut(x, pairs)
        return samples


def _span(low: float, high: float, pixels: int) -> slice:
    return slice(math.floor(low * pixels), math.ceil(high * pixels))


def check_crop(edges: Any) -> Crop | None:
    if edges is None:
        return None
    if not isinstance(edges, tuple | list) or len(edges) != 4:
        raise InputError(f"a crop is (left, top, right, bottom), each from 0 to 1, not {edges!r:.60}")
    for name, edge in zip(Crop._fields, edges, strict=True):
        check_positive(f"the crop's {name} edge", edge, high=1, or_zero=True)
    crop = Crop(*map(float, edges))
    if crop.left >= crop.right or crop.top >= crop.bottom:
        raise InputError(f"the crop is empty: {crop}")
    return crop


class Cropped(base.Classifier):
    """A learner that is given whole frames and sees only their crop. It has all the learner's methods."""

    def __init__(self, model: Any, crop: Crop) -> None:
        self.model = model
        self.crop = crop

    @property
    def _multiclass(self) -> bool:
        return self.model._multiclass

    def learn_one(self, x: Any, y: Any) -> None:
        self._cutting("learn_one")(x, y)

    def predict_one(self, x: Any, **_: Any) -> Any:
        return self._cutting("predict_one")(x)

    def predict_proba_one(self, x: Any, **_: Any) -> dict[Any, float]:
        return self._cutting("predict_proba_one")(x)

    def save(self, path: StrPath) -> None:
        archive.write(path, {"model": self.model.snapshot(), "crop": self.crop})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "model":
            raise AttributeError(name)
        takes_frames = name == "reduce" or name.endswith(("_one", "_many"))
        return self._cutting(name) if takes_frames else getattr(self.model, name)

    def _cutting(self, name: str) -> Callable[..., Any]:
        method, cut = (
            getattr(self.model, name),
            self.crop.cut_many if name.endswith("_many") else self.crop.cut,
        )
        return lambda x, *rest, **options: method(cut(x, self.model.pairs), *rest, **options)
