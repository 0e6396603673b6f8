"""IDX files, the format of MNIST: a type code, the size of each axis, then big-endian values."""

import gzip
import io
import logging
import math
import re
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from streamlearn.core.errors import FormatError, InputError, LimitError, blaming
from streamlearn.core.limits import MAX_IDX_BYTES, MAX_SAMPLES
from streamlearn.frames import check_size
from streamlearn.sources.arrays import ArraySource

GZIP = b"\x1f\x8b"
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_DEFLATE = 1032  # no deflate stream unpacks to more than this many times its size
_CHUNK = 2**20
_log = logging.getLogger("streamlearn")


def open_idx(path: Path, units_per_metre: float | None = None) -> ArraySource:
    """The images in `path`, with the labels in the file beside it."""
    images, beside = read_idx(path), labels_beside(path)
    if images.ndim == 1:
        raise InputError(f"{path} holds labels: give the images file, and its labels are found beside it")
    if beside is None:
        _log.warning("no labels file lies beside %s, so its frames have no labels", path)
    labels = None if beside is None else read_idx(beside)
    if labels is not None and (labels.ndim != 1 or labels.dtype.kind == "f"):
        raise FormatError(f"{beside} is not a labels file: it holds {labels.dtype} {labels.shape}")
    with blaming(path):
        return ArraySource(images, labels, units_per_metre=units_per_metre)


def labels_beside(path: Path) -> Path | None:
    """The file named as `path` is, with "labels" for "images", whether packed or not."""
    if "images" not in path.name.lower():
        return None
    wanted = plain_name(path).replace("images", "labels")
    return next((file for file in sorted(path.parent.iterdir()) if plain_name(file) == wanted), None)


def plain_name(path: Path) -> str:
    """A name without the parts in which copies of a data set differ: case, "-idx3-ubyte" and ".gz"."""
    return re.sub(r"([-._]idx\d?([-._]\w+?)?)?(\.gz)?$", "", path.name.lower())


def read_idx(path: Path) -> np.ndarray:
    with path.open("rb") as file, blaming(path):
        return parse_idx(file)


def parse_idx(file: IO[bytes]) -> np.ndarray:
    """The array in a plain or gzipped IDX file, in this machine's byte order."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    packed = file.read(2) == GZIP
    file.seek(0)
    try:
        return _parse(gzip.GzipFile(fileobj=file), size * _BEST_DEFLATE) if packed else _parse(file, size)
    except (EOFError, gzip.BadGzipFile, struct.error, zlib.error) as error:
        raise FormatError(f"it is damaged or cut short ({error})") from None


def _parse(file: IO[bytes] | gzip.GzipFile, most_bytes: int) -> np.ndarray:
    zero, code, rank = struct.unpack(">HBB", file.read(4))
    if zero or code not in TYPES or rank not in (1, 3, 4):
        raise FormatError("it is not an IDX file of images or labels")
    shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(TYPES[code])
    if rank == 4 and shape[3] not in (1, 3):
        raise FormatError(f"its images have {shape[3]} channels, not 1 or 3")
    if rank > 1:
        check_size(shape[1], shape[2], dtype.itemsize)
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_IDX_BYTES or shape[0] > MAX_SAMPLES:
        raise LimitError(
            f"it declares {shape[0]:,} samples in {size:,} bytes; the limits are {MAX_SAMPLES:,} samples "
            f"and {MAX_IDX_BYTES // 2**30} GiB"
        )
    if size > most_bytes:
        raise FormatError(f"it is cut short: its header promises {size:,} bytes")
    values = bytearray()  # grows with what is really there, whatever the header says
    while len(values) <= size and (chunk := file.read(min(_CHUNK, size + 1 - len(values)))):
        values += chunk
    if len(values) != size:
        fault = "is cut short" if len(values) < size else "has bytes left over"
        raise FormatError(f"it {fault}: its header promises {size:,} bytes")
    return np.frombuffer(values, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
