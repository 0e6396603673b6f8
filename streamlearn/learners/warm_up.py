"""The frames that a patch SOM keeps until its map freezes."""

import numpy as np

from streamlearn.core.archive import State, fill
from streamlearn.core.errors import FormatError, InputError, check_whole
from streamlearn.encoders.patch_shapes import NOISE

FRAMES = 48
UNLABELLED = -1
_LARGEST = 11.0  # no prepared frame holds more


def is_fresh(frame: np.ndarray, earlier: list[np.ndarray]) -> bool:
    """Whether a frame is more than noise away from a blank one, and from each earlier one."""
    if frame.std(axis=(0, 1)).max() <= NOISE:
        return False
    return all(np.square(frame - other).mean() > NOISE**2 for other in reversed(earlier))


class WarmUp:
    """Up to FRAMES prepared frames, each with the column of its label."""

    def __init__(self) -> None:
        self.frames: list[np.ndarray] = []
        self.columns: list[int] = []

    @property
    def room(self) -> int:
        return FRAMES - len(self.frames)

    def add(self, frames: np.ndarray, columns: list[int]) -> None:
        self.frames += [frame.copy() for frame in frames]
        self.columns += columns

    def without(self, frames: np.ndarray, columns: list[int]) -> "WarmUp":
        """A buffer that lacks these examples, each of which must be here."""
        rest = WarmUp()
        rest.frames, rest.columns = list(self.frames), list(self.columns)
        for frame, column in zip(frames, columns, strict=True):
            held = zip(rest.frames, rest.columns, strict=True)
            places = [i for i, (x, c) in enumerate(held) if c == column and np.array_equal(x, frame)]
            if not places:
                raise InputError("this sample cannot be undone: it was not learned with this label")
            del rest.frames[places[-1]], rest.columns[places[-1]]
        return rest

    def varied(self) -> np.ndarray:
        """The frames that are neither blank nor repeats, stacked."""
        kept: list[np.ndarray] = []
        for frame in self.frames:
            if is_fresh(frame, kept[-1:]):
                kept.append(frame)
        return np.array(kept)

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled frames, stacked, and their columns."""
        columns = np.array(self.columns, np.int64)
        return np.array(self.frames)[columns != UNLABELLED], columns[columns != UNLABELLED]

    def get_state(self) -> State:
        return {"frames": np.array(self.frames, np.float32), "columns": list(self.columns)}

    def set_state(self, state: State, shape: tuple[int, ...], counts: list[int]) -> None:
        """Take over a state, which must hold the examples that `counts` has for each class."""
        columns = list(state["columns"])
        check_whole("the stored number of warm-up frames", len(columns), low=0, high=FRAMES - 1)
        for column in columns:
            check_whole("the class of a stored warm-up frame", column, low=UNLABELLED, high=len(counts) - 1)
        if any(columns.count(column) != count for column, count in enumerate(counts)):
            raise FormatError("the stored warm-up frames do not match the class counts")
        if columns:
            frames = np.empty((len(columns), *shape), np.float32)
            fill(frames, state["frames"])
            if np.abs(frames).max() > _LARGEST:
                raise FormatError("a stored warm-up frame is out of range")
            self.add(frames, columns)
