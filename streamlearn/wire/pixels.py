"""Samples as message parts: one part for each array, described by [dtype, shape, units a metre or None]."""

import math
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


def pack_samples(X: Samples) -> tuple[str, list[Any], Parts]:
    """The layout, descriptions and parts of a block. A part shares memory with a contiguous array."""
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
        array, unit = (frame.array, frame.units_per_metre) if isinstance(frame, Depth) else (frame, None)
        array = np.ascontiguousarray(array)
        if array.dtype == np.longdouble:  # its bytes differ from one processor to the next
            array = array.astype(np.float64)
        elif array.dtype.str not in _DTYPES:
            raise InputError(f"a frame of {array.dtype} cannot be sent")
        descriptions.append((array.dtype.str, array.shape, unit))
        parts.append(array.reshape(-1).view(np.uint8))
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
    if not all(type(side) is int and 0 < side < 2**31 for side in shape):
        raise InputError("a side of the frame is not a positive whole number")
    kind = _DTYPES[dtype]
    check_size(shape[leading], shape[leading + 1], kind.itemsize * math.prod(shape[leading + 2 :]))
    if math.prod(shape) * kind.itemsize != len(part):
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
