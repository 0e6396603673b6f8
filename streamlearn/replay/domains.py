"""The changes of domain that a stream can go through. A step of 0 changes nothing."""

from collections.abc import Callable

import cv2
import numpy as np

from streamlearn.frames import Depth, Frame

Change = Callable[[Frame], Frame]


def domain(transform: str, step: float, size: tuple[int, int], seed: int) -> Change | None:
    """What one step does to a frame of `size`, or None if it leaves the pixels alone.

    A step is degrees anticlockwise for "rotation", the Gaussian's sigma in pixels for "blur", and the number
    of a fixed shuffle of the pixels for "permutation".
    """
    if not step or transform == "labels":
        return None
    height, width = size
    if transform == "permutation":
        order = np.random.default_rng([seed, height * width, int(step)]).permutation(height * width)
        return _moving(lambda pixels, _: pixels.reshape(len(order), -1)[order].reshape(pixels.shape))
    if transform == "rotation":
        turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), step, 1)
        return _moving(lambda pixels, flags: cv2.warpAffine(pixels, turn, (width, height), flags=flags))
    return lambda frame: _blurred(frame, step)


def _moving(move: Callable[[np.ndarray, int], np.ndarray]) -> Change:
    """Depth takes the nearest pixel, so that no hole is blended into a distance."""

    def change(frame: Frame) -> Frame:
        if isinstance(frame, Depth):
            return Depth(move(frame.array, cv2.INTER_NEAREST), frame.units_per_metre)
        return move(frame, cv2.INTER_LINEAR)

    return change


def _blurred(frame: Frame, sigma: float) -> Frame:
    if not isinstance(frame, Depth):
        return cv2.GaussianBlur(frame, (0, 0), sigma)
    measured = ~frame.holes
    sums = cv2.GaussianBlur(np.nan_to_num(frame.metres()), (0, 0), sigma)
    areas = cv2.GaussianBlur(measured.astype(np.float32), (0, 0), sigma)
    return Depth(np.divide(sums, areas, out=np.zeros_like(sums), where=measured), 1)
