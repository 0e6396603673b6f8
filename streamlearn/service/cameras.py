"""What the service knows of each live camera: its newest frame, its counts, and a held burst."""

import time
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from streamlearn.core.errors import InputError
from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Answer, Label, Sample

MAX_CAMERAS = 256
MAX_HOLD_FRAMES = 900  # a hold whose release was lost ends by itself
MAX_HOLD_SECONDS = 30.0
_RATE_SECONDS = 2.0
_EARLIER_FRAMES = 32
_NAME_CHARACTERS = 200


class CameraView(NamedTuple):
    """A camera at one moment. Its arrays are never written again."""

    name: str
    source: str  # its endpoint
    frame: Sample | None  # the newest, whole and uncropped
    reference: Sample | None  # what a pair learner compared it with
    answer: Answer | None
    refusal: str | None  # why that frame has no answer
    rate: float  # frames processed each second
    age: float  # seconds from that frame's capture to its answer
    silent: float  # seconds since then
    processed: int  # in this run; with `dropped`, all that were captured
    dropped: int
    held: int | None  # frames so far in the burst that is being held


@dataclass
class Hold:
    label: Label
    learn: bool
    started: float = field(default_factory=time.monotonic)
    views: list[Sample] = field(default_factory=list)

    def offer(self, view: Sample, taken: float, labelled: bool) -> None:
        """A frame from before the hold began is stale, and one that brought its label is already learned."""
        if taken >= self.started and not (labelled and self.learn):
            self.views.append(view)

    @property
    def full(self) -> bool:
        return len(self.views) >= MAX_HOLD_FRAMES or time.monotonic() - self.started > MAX_HOLD_SECONDS


class Camera:
    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, source
        self.frame: Sample | None = None
        self.reference: Sample | None = None
        self.answer: Answer | None = None
        self.refusal: str | None = None
        self.age, self.heard = 0.0, time.monotonic()
        self.processed = self.dropped = 0
        self.hold: Hold | None = None
        self.finished: Burst | None = None  # a burst that ended by itself, until it is released
        self._times: deque[float] = deque(maxlen=1024)
        self._earlier: list[tuple[float, Sample]] = []

    def count(self, counts: bool, dropped: int) -> None:
        self.heard = time.monotonic()
        self.processed += counts
        self.dropped += dropped
        if counts:
            self._times.append(self.heard)

    def earlier(self, x: Sample, taken: float, seconds: float) -> Sample | None:
        """The last kept frame from at least `seconds` before `x`, or else the oldest one before it."""
        kept, when = self._earlier, itemgetter(0)
        found = kept[max(0, bisect_right(kept, taken - seconds, key=when) - 1)] if kept else None
        if all(abs(taken - other) >= seconds / 4 for other, _ in kept):
            insort(kept, (taken, x), key=when)
            del kept[:-_EARLIER_FRAMES]
        return found[1] if found and found[0] < taken else None

    def view(self) -> CameraView:
        now = time.monotonic()
        recent = [moment for moment in self._times if now - moment < _RATE_SECONDS]
        rate = (len(recent) - 1) / (recent[-1] - recent[0] or 1) if recent else 0.0
        seen = self.name, self.source, self.frame, self.reference, self.answer, self.refusal
        held = len(self.hold.views) if self.hold else None
        return CameraView(*seen, rate, self.age, now - self.heard, self.processed, self.dropped, held)


class Cameras:
    """Cameras by a name that is unique among them. Past the limit, the longest silent is forgotten."""

    def __init__(self) -> None:
        self._by_name: dict[str, Camera] = {}
        self._by_sender: dict[tuple[str, str], Camera] = {}

    def __iter__(self) -> Iterator[Camera]:
        return iter(self._by_name.values())

    def get(self, name: str) -> Camera | None:
        return self._by_name.get(name)

    def __getitem__(self, name: str) -> Camera:
        if camera := self.get(name):
            return camera
        raise InputError(f"there is no camera {name!r}")

    def find(self, source: str, name: str) -> Camera:
        """The camera that calls itself `name` at an endpoint."""
        if camera := self._by_sender.get((source, name)):
            return camera
        if len(self._by_name) >= MAX_CAMERAS:
            silent = min(self._by_sender, key=lambda sender: self._by_sender[sender].heard)
            del self._by_name[self._by_sender.pop(silent).name]
        short = name[:_NAME_CHARACTERS].encode(errors="backslashreplace").decode()[:_NAME_CHARACTERS]
        choices = (f"{short} ({number})" if number > 1 else short for number in count(1))
        camera = Camera(next(choice for choice in choices if choice not in self._by_name), source)
        self._by_sender[source, name] = self._by_name[camera.name] = camera
        return camera
