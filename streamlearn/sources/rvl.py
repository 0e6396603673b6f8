"""RVL, a lossless code for 16-bit depth (Wilson, 2017), as ROS's compressedDepth transport writes it."""

import struct

import numpy as np
from numba import int64, uint16, uint32

from streamlearn.core.errors import FormatError
from streamlearn.core.jit import helper, kernel, reads, writes
from streamlearn.frames import check_size


def decode_rvl(data: bytes) -> np.ndarray:
    """The image in `data`: its width and height, then 32-bit words."""
    width, height = struct.unpack_from("<II", data)
    check_size(height, width, 2)
    words = np.frombuffer(data, "<u4", (len(data) - 8) // 4, 8).astype(np.uint32)
    pixels = np.zeros(height * width, np.uint16)
    if not _decode(words, pixels):
        raise FormatError("its RVL data is damaged")
    return pixels.reshape(height, width)


@helper
def _number(words: np.ndarray, at: int) -> tuple[int, int]:
    """The number that starts at a nibble (-1 if it never ends), and the nibble after it.

    A word's nibbles run from the top. Each has three bits of the number, lowest first, under a "more" bit.
    """
    value = 0
    for shift in range(0, 33, 3):
        if at >= 8 * len(words):
            break
        nibble = (int64(words[at >> 3]) >> (28 - 4 * (at & 7))) & 15
        value |= (nibble & 7) << shift
        at += 1
        if nibble < 8:
            return value, at
    return -1, at


@kernel((reads(uint32), writes(uint16)))
def _decode(words: np.ndarray, pixels: np.ndarray) -> bool:
    """Fill zeroed `pixels` from runs: a count of holes, a count of depths, then their zigzag differences."""
    at = filled = depth = 0
    while filled < len(pixels):
        holes, at = _number(words, at)
        depths, at = _number(words, at)
        if holes < 0 or depths < 0 or filled + holes + depths > len(pixels):
            return False
        for index in range(filled + holes, filled + holes + depths):
            step, at = _number(words, at)
            if step < 0:
                return False
            depth += (step >> 1) ^ -(step & 1)
            pixels[index] = depth & 0xFFFF
        filled += holes + depths
    return True
