"""Video files, webcams and stream URLs, through OpenCV."""

import logging
import re
import threading
from collections.abc import Generator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from streamlearn.core.errors import FormatError
from streamlearn.frames import Frame, Sample, check_size
from streamlearn.sources.device import Device
from streamlearn.sources.images import as_frame
from streamlearn.sources.indexed import Indexed, digest, file_digest

_TIMEOUTS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 4000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 4000]
_DEPTH_CODES = [int.from_bytes(code, "little") for code in (b"Z16 ", b"Y16 ")]
_GREY_16 = [int.from_bytes(code, "little") for code in (b"Y1\0\x10", b"\x10\x001Y")]  # FFmpeg's, either order
_NEAR = 32  # frames that are quicker to decode than to seek over
_log = logging.getLogger("streamlearn")


class VideoFile(Indexed):
    """The frames of a video. Containers only estimate their length, so opening decodes it once to count."""

    def __init__(self, path: Path, units_per_metre: float | None = None) -> None:
        self.path, self.units_per_metre, self._lock = path.absolute(), units_per_metre, threading.Lock()
        self._rewind()
        declared, self._stamps = self._video.get(cv2.CAP_PROP_FRAME_COUNT), []
        while self._video.grab():
            self._stamps.append(self._video.get(cv2.CAP_PROP_POS_MSEC))
        if not self._stamps:
            raise FormatError(f"{path} is damaged, or is not a video that OpenCV can decode")
        if len(self._stamps) < 0.95 * declared:
            _log.warning("%s declares %d frames, of which %d can be read", path, declared, len(self._stamps))
        self.labels, self.times = [None] * len(self._stamps), np.array(self._stamps) / 1000
        distinct = bool((np.diff(self.times) > 0).all())
        self._positions = {stamp: at for at, stamp in enumerate(self._stamps)} if distinct else {}
        self._rewind()

    @cached_property
    def stream_id(self) -> str:
        return digest("video", file_digest(self.path), self.units_per_metre)

    def load(self, position: int) -> Sample:
        with self._lock:
            if position < self._at or (position > self._at + _NEAR and self._positions):
                self._seek(position)
            while self._at < position and self._video.grab():
                self._at += 1
            found, image = self._video.retrieve()
            if not found or self._at != position:
                raise FormatError(f"{self.path}: frame {position} cannot be decoded")
        return _frame(image, self.units_per_metre)

    def _rewind(self) -> None:
        self._video, self._at = _capture(str(self.path), self.units_per_metre), -1

    def _seek(self, position: int) -> None:
        """Stop at or before a position. OpenCV's seeks are approximate, so the time stamp says where."""
        back = 0
        while self._positions and back < position:
            if self._video.set(cv2.CAP_PROP_POS_MSEC, self._stamps[position - back]) and self._video.grab():
                self._at = self._positions.get(self._video.get(cv2.CAP_PROP_POS_MSEC), len(self))
                if self._at <= position:
                    return
            back = 4 * back + 4
        self._rewind()

    def close(self) -> None:
        self._video.release()


class Webcam(Device):
    """A camera by number or device path, or a stream by URL. With a unit, it is read as 16-bit depth."""

    def __init__(self, address: int | str = 0, units_per_metre: float | None = None) -> None:
        super().__init__()
        self.address, self.units_per_metre = address, units_per_metre
        self.name = "camera " + re.sub(r"(?<=://).*@|\?.*", "", str(address))  # no password reaches a log

    def _frames(self) -> Generator[Frame, None, None]:
        video = _capture(self.address, self.units_per_metre)
        try:
            if not video.isOpened():
                raise ConnectionError("it cannot be opened")
            shape = int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(video.get(cv2.CAP_PROP_FRAME_WIDTH))
            is_depth = video.get(cv2.CAP_PROP_FOURCC) in _DEPTH_CODES
            # A camera sets its own pace, but a clip would be read as fast as it decodes.
            rate = video.get(cv2.CAP_PROP_FPS) if video.get(cv2.CAP_PROP_FRAME_COUNT) > 0 else 0
            for _ in self._ticks(rate if rate > 0 else None):
                found, image = video.read()
                if not found:
                    return
                if is_depth and self.units_per_metre and image.nbytes == 2 * shape[0] * shape[1]:
                    image = image.reshape(-1).view("<u2").reshape(shape)  # V4L2 may hand over flat bytes
                yield _frame(image, self.units_per_metre)
        finally:
            video.release()


def _capture(address: int | str, units_per_metre: float | None) -> cv2.VideoCapture:
    local = isinstance(address, int) or address.startswith(("/dev/video", "/dev/v4l/"))
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # else each retry is printed
    try:
        video = cv2.VideoCapture(address) if local else cv2.VideoCapture(address, cv2.CAP_FFMPEG, _TIMEOUTS)
    finally:
        cv2.utils.logging.setLogLevel(level)
    if video.isOpened():
        check_size(
            *(max(1, int(video.get(side))) for side in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH))
        )
        if units_per_metre is not None or video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) in _GREY_16:
            if local:
                any(video.set(cv2.CAP_PROP_FOURCC, code) for code in _DEPTH_CODES)
            video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    return video


def _frame(image: np.ndarray, units_per_metre: float | None) -> Frame:
    return as_frame(
        image if image.shape[2:] != (3,) else cv2.cvtColor(image, cv2.COLOR_BGR2RGB), units_per_metre
    )
