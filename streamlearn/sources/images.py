"""One frame from an image file or a .npy file. Its size is checked before any pixel is decoded."""

import re
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from streamlearn.core.errors import FormatError, InputError, LimitError, blaming
from streamlearn.frames import Depth, Frame, check_frame, check_size

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
# HEIC and AVIF are listed so that a phone's photos are reported as unreadable, not passed over as strays.
IMAGE_NAME = re.compile(r".+\.(png|jpe?g|jfif|tiff?|bmp|webp|gif|p[bgpnf]m|npy|heic|avif)", re.I | re.S)


def read_frame(path: Path, units_per_metre: float | None) -> Frame:
    with blaming(path):
        if path.suffix.lower() != ".npy":
            return as_frame(decode(path), units_per_metre)
        stored = map_npy(path)
        if stored.ndim < 2 or stored.shape[2:] not in ((), (1,), (3,)):
            raise FormatError(f"it holds an array of shape {stored.shape}, not one frame")
        check_size(stored.shape[0], stored.shape[1], stored[0, 0].nbytes if stored.size else 1)
        return as_frame(np.array(stored), units_per_metre)


def map_npy(path: Path) -> np.ndarray:
    """The array in a .npy file, left on the disk until it is used."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except Exception as error:  # numpy's header parser passes on the errors of Python's own
        raise FormatError(f"it is not a readable .npy array ({error})") from None


def decode(file: Path | IO[bytes]) -> np.ndarray:
    """Upright pixels: uint8 grey or RGB with transparency shown on white, or the values of a deeper image."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            check_size(image.height, image.width)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode[0] in "IF":
                return np.array(image)
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert(mode))
            return np.array(image if image.mode == mode else image.convert(mode))
    except LimitError:
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"the image is too large ({error})") from None
    except Image.UnidentifiedImageError:
        raise FormatError(f"it is damaged or in none of the formats {', '.join(_FORMATS)}") from None
    except Exception as error:  # each of Pillow's decoders has its own ways to fail
        raise FormatError(f"it cannot be decoded ({error})") from None


def as_frame(array: np.ndarray, units_per_metre: float | None) -> Frame:
    """A depth frame if there is a unit, and otherwise a picture, provided that it cannot be depth."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if units_per_metre is not None:
        return Depth(array, units_per_metre)
    if array.shape[2:] != (3,):
        check_not_depth(array)
    return check_frame(array)


def check_not_depth(array: np.ndarray) -> None:
    """Ask for the unit of stored values that are neither bytes nor fractions of 1."""
    fractions = array.dtype.kind == "f" and array.min(initial=0) >= 0 and array.max(initial=0) <= 1
    if array.itemsize > 1 and not fractions:
        raise InputError(
            f"it holds {array.dtype.name} values, which look like depth, in an unknown unit. Give "
            "--units-per-metre (units_per_metre= in Python): 1000 for millimetres, 5000 for TUM, 1 for metres"
        )
