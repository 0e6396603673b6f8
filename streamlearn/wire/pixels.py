"""Samples as message parts: one part for each array, described by [dtype, shape, units a metre or None]."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlearn.core.errors import InputError
from streamlearn.frames import Depth, Frame, Samples, check_size
from streamlearn.wire.messages import Parts

_DTYPES = {
    dtype.str: dtype
    for code in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
    for dtype in (np.dtype(f"<{code}"), np.dtype(f">{code}"))
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_BYTE = np.dtype(np.uint8)


@dataclass(slots=True)
class Packed:
    """An array as it travels."""

    description: tuple[str, tuple[int, ...], float | None]
    part: Any


def pack_frame(frame: Frame) -> Packed:
    """The part shares memory with a contiguous array."""
    array, unit = (frame.array, frame.units_per_metre) if isinstance(frame, Depth) else (frame, None)
    array = np.ascontiguousarray(array)
    if array.dtype not in _NAMES:
        if array.dtype != np.longdouble:
            raise InputError(f"a frame of {array.dtype} cannot be sent")
        array = array.astype(np.float64)  # its own bytes differ from one processor to the next
    return Packed((_NAMES[array.dtype], array.shape, unit), array.ravel().view(_BYTE))


def pack_samples(X: Samples) -> tuple[str, list[Any], Parts]:
    """The layout, descriptions and parts of a block, whose frames may be packed already."""
    frames: Any
    if isinstance(X, np.ndarray):
        pairs = X.ndim == 5 or (X.ndim == 4 and X.shape[3] not in (1, 3))
        layout, frames = "stacked pairs" if pairs else "stacked", [X]
    elif X and isinstance(X[0], tuple):
        layout, frames = "pairs", [frame for pair in X for frame in pair]
    else:
        layout, frames = "frames", X
    descriptions, parts = [], []
    for frame in frames:
        packed = frame if type(frame) is Packed else pack_frame(frame)
        descriptions.append(packed.description)
        parts.append(packed.part)
    return layout, descriptions, parts


def unpack_samples(layout: object, descriptions: object, parts: Parts) -> Samples:
    """The block that `pack_samples` took apart. Its arrays are views of the parts."""
    if type(descriptions) is not list or len(descriptions) != len(parts):
        raise InputError(f"the header does not describe the {len(parts)} parts that follow it")
    if layout == "frames":
        return list(map(_frame, descriptions, parts))
    if layout == "pairs" and len(parts) % 2 == 0:
        frames = list(map(_frame, descriptions, parts))
        return list(zip(frames[::2], frames[1::2], strict=True))
    if layout in ("stacked", "stacked pairs") and len(parts) == 1:
        dtype, shape, unit = _fields(descriptions[0])
        stack = array_from(dtype, shape, parts[0], leading=1 if layout == "stacked" else 2)
        if unit is None and (layout == "stacked" or stack.shape[1] == 2):
            return stack
    raise InputError("the layout of the frames does not match their parts")


def array_from(dtype: object, shape: object, part: Any, leading: int = 0) -> np.ndarray:
    """A view of received bytes as one frame, or with `leading` axes, a stack of them."""
    if type(dtype) is not str or dtype not in _DTYPES:
        raise InputError("the pixels' dtype is not a plain number type")
    if type(shape) is not list or len(shape) - leading not in (2, 3):
        raise InputError("the frame's shape is not (height, width) or (height, width, channels)")
    kind = _DTYPES[dtype]
    size = kind.itemsize
    for side in shape:
        if type(side) is not int or not 0 < side < 2**31:
            raise InputError("a side of the frame is not a positive whole number")
        size *= side
    channels = shape[-1] if len(shape) - leading == 3 else 1
    check_size(shape[leading], shape[leading + 1], kind.itemsize * channels)
    if size != len(part):
        raise InputError(f"{len(part):,} bytes are not a {kind.name} array of shape {tuple(shape)}")
    array = np.ndarray(shape, kind, part)
    return array if array.flags.aligned else array.copy()


def _fields(description: object) -> list[Any]:
    if type(description) is not list or len(description) != 3:
        raise InputError("a frame is described by its dtype, shape and unit")
    return description


def _frame(description: object, part: Any) -> Frame:
    dtype, shape, unit = _fields(description)
    array = array_from(dtype, shape, part)
    return array if unit is None else Depth(array, unit)
