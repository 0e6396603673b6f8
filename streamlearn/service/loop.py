"""The service: one loop that feeds an engine from the network, and what other threads may ask of it."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Self

from streamlearn.core.errors import InputError, check_positive
from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Label, plain_label
from streamlearn.service.cameras import Camera, Cameras, CameraView, Hold
from streamlearn.service.drift import Drift
from streamlearn.service.engine import Engine
from streamlearn.service.intake import Intake, Verdict
from streamlearn.wire.deliveries import Chunk, Delivery, Ended, LiveFrame, Malformed, Opened, Status
from streamlearn.wire.receiver import Receiver

_log = logging.getLogger("streamlearn")
_POLL_SECONDS = 0.25


@contextmanager
def _short_collections() -> Iterator[None]:
    """Hide what exists so far from the garbage collector, whose walk over the imported libraries outlasts a frame."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


class Service:
    """Predicts and learns from `endpoints` until they end or `stop` is called. Closing it closes the engine.

    One thread calls `run`, and any thread the other methods. `wire` has the options of `Receiver`.

    A pair learner compares each single live frame with the camera's pinned frame, or else with one from
    `earlier` seconds before. `pin_first` pins the first frame of a camera that has none. If the engine has
    no path, `keep` gives the one that replaces it when a live stream begins.
    """

    def __init__(
        self,
        endpoints: str | Sequence[str],
        engine: Engine,
        *,
        earlier: float = 1.0,
        pin_first: bool = False,
        drift: bool = False,
        keep: Callable[[Engine], Engine] | None = None,
        **wire: Any,
    ) -> None:
        check_positive("earlier", earlier)
        self.engine, self._intake = engine, Intake(engine.store)
        self.drift = Drift() if drift else None
        self.receiver = Receiver(endpoints, self._positions(), **wire)
        self.streams: dict[str, Opened] = {}  # the latest of each endpoint
        self.heartbeat = time.monotonic()  # when the loop last came round
        self._earlier, self._pin_first, self._keep = earlier, pin_first, keep
        self._cameras, self._lock = Cameras(), threading.RLock()
        self._stopping = False
        self._first_frame = self._last_frame = 0.0
        self._complaints, self._complaint = 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @_short_collections()
    def run(self) -> None:
        while not (self._stopping or self.receiver.finished):
            for kind, deliveries in groupby(self.receiver.poll(_POLL_SECONDS), type):
                started = time.monotonic()
                if kind is LiveFrame:
                    self._live(list(deliveries))  # type: ignore[arg-type]
                else:
                    for delivery in deliveries:
                        self._take(delivery)
                if kind in (LiveFrame, Chunk):
                    self._first_frame, self._last_frame = self._first_frame or started, time.monotonic()
            self._end_holds(lambda hold: hold.full)
            self.heartbeat = time.monotonic()
        self._end_holds(lambda _: True)

    def stop(self) -> None:
        """Make `run` return. A signal handler may call this."""
        if not self._stopping:
            self._stopping = True
            self.receiver.wake()

    def close(self) -> None:
        self._stopping = True
        self.receiver.close()
        self.engine.close()

    def summary(self) -> dict[str, Any]:
        """The engine's summary, and the seconds from this run's first frame to its last."""
        return {**self.engine.summary(), "seconds": self._last_frame - self._first_frame}

    def progress(self) -> tuple[int, int] | None:
        """Positions done and in all, if every endpoint has a finite stream."""
        lengths = {opened.stream: opened.length for opened in list(self.streams.values())}
        if len(self.streams) < len(self.receiver.endpoints) or None in lengths.values():
            return None
        positions = map(self.engine.store.ledger.lossless.get, lengths)
        return sum(at.frames for at in positions if at), sum(filter(None, lengths.values()))

    def cameras(self) -> list[CameraView]:
        with self._lock:
            return [camera.view() for camera in self._cameras]

    def hold(self, camera: str, y: Label, *, learn: bool = True) -> None:
        """Gather the frames that a camera takes from now on, to be taught or tested as `y` on `release`."""
        with self._lock:
            found = self._cameras[camera]
            if found.hold:
                raise InputError(f"a burst of {found.hold.label!r} is already being held on {camera!r}")
            found.hold, found.finished = Hold(plain_label(y), learn), None

    def release(self, camera: str) -> Burst | None:
        """End a hold. The burst is on the disk when this returns; None if no frame came."""
        with self._lock:
            found = self._cameras[camera]
            hold, found.hold = found.hold, None
            if hold is None:
                burst, found.finished = found.finished, None
                return burst
        return self._teach(found, hold)

    def pin(self, camera: str) -> None:
        """Compare a camera with its present frame from now on. `engine.pin(camera, None)` ends that."""
        with self._lock:
            frame = self._cameras[camera].frame
        if frame is None or isinstance(frame, tuple):
            raise InputError(f"{camera!r} has no single frame to pin")
        self.engine.pin(camera, frame)

    def _positions(self) -> dict[str, Any]:
        return self.engine.store.ledger.lossless | self.engine.store.ledger.live

    def _take(self, delivery: Delivery) -> None:
        match delivery:
            case Chunk():
                answers, rejected = self._intake.chunk(delivery)
                for reason in (*rejected.values(), *(reason for _, reason in delivery.block.skipped)):
                    self._complain(delivery.source, reason)
                if self.drift:
                    with self._lock:
                        self.drift.add(answers.labels, delivery.block.y)
            case Opened():
                self._open(delivery)
            case Status():
                _log.info("%s", delivery.text)
            case Malformed():
                self._intake.malformed()
                self._complain(delivery.source, delivery.reason)
            case Ended():
                self._intake.ended(delivery)

    def _open(self, opened: Opened) -> None:
        self.streams[opened.source] = opened
        model, live = self.engine.model, opened.length is None
        if opened.pairs != model.pairs and (opened.pairs or not live):
            problem = f"{opened.source} sends " + (_PAIRS if opened.pairs else _SINGLES).format(
                type(model).__name__
            )
            if len(self.receiver.endpoints) == 1:
                raise InputError(problem)
            _log.error("%s", problem)
        if live and self.engine.path is None and self._keep:
            self.engine = self._keep(self.engine)
            self._intake = Intake(self.engine.store)
            self.receiver.resume(self.engine.store.ledger.live)

    def _live(self, frames: list[LiveFrame]) -> None:
        usable, verdicts, arrived = [], [], {}
        for frame in frames:
            with self._lock:
                camera = self._cameras.find(frame.source, frame.name)
            named = frame if frame.name == camera.name else frame._replace(name=camera.name)
            try:
                usable.append(self._paired(named, camera) if self.engine.model.pairs else named)
            except InputError as error:
                verdicts.append(self._intake.refuse(named, str(error)))
            if frame.newest:
                arrived[camera.name] = frame.x
        verdicts += self._intake.live(usable, self.receiver.answer)
        for frame, _, refusal, _ in verdicts:
            if refusal is not None:
                self.receiver.refuse(frame, refusal)
                self._complain(frame.name, refusal)
            elif frame.y is not None:
                self.receiver.acknowledge(frame)
        with self._lock:
            for verdict in verdicts:
                self._note(verdict, arrived)

    def _paired(self, frame: LiveFrame, camera: Camera) -> LiveFrame:
        if isinstance(frame.x, tuple):
            return frame
        if self._pin_first and self.engine.pinned(camera.name) is None:
            self.engine.look((frame.x, frame.x))  # a frame that the learner refuses must not become the pin
            self.engine.pin(camera.name, frame.x)
        reference: Any = self.engine.pinned(camera.name)
        if reference is None:
            reference = camera.earlier(frame.x, frame.taken, self._earlier)
        if reference is None and frame.y is not None:
            raise InputError("there is no earlier frame to compare this one with")
        x = frame.x if reference is None else reference, frame.x
        if frame.newest:
            camera.reference = x[0]
        return frame._replace(x=x)

    def _note(self, verdict: Verdict, arrived: dict[str, Any]) -> None:
        frame, answer, refusal, scored = verdict
        if (camera := self._cameras.get(frame.name)) is None:
            return
        camera.count(frame.counts, frame.dropped)
        if self.drift and refusal is None and frame.y is not None:
            self.drift.add([scored], [frame.y])
        if frame.newest:
            camera.frame, camera.answer, camera.refusal, camera.age = (
                arrived[camera.name],
                answer,
                refusal,
                frame.age,
            )
            if camera.hold and refusal is None:
                view = self.engine.look(frame.x) if frame.y is None else frame.x
                camera.hold.offer(view, frame.taken, frame.y is not None)

    def _end_holds(self, due: Callable[[Hold], bool]) -> None:
        with self._lock:
            ending = [(camera, camera.hold) for camera in self._cameras if camera.hold and due(camera.hold)]
            for camera, _ in ending:
                camera.hold = None
        for camera, hold in ending:
            try:
                camera.finished = self._teach(camera, hold)
            except InputError as error:
                self._complain(camera.name, str(error))

    def _teach(self, camera: Camera, hold: Hold) -> Burst | None:
        if not hold.views:
            return None
        burst = self.engine.teach_views(
            hold.views, hold.label, learn=hold.learn, camera=camera.name, counted=True
        )
        if self.drift and burst.correct is not None:
            with self._lock:
                self.drift.add_burst(burst.correct, burst.frames)
        return burst

    def _complain(self, source: str, reason: str) -> None:
        """Name the first rejections, then ever fewer, so that a bad sender cannot flood the log."""
        self._complaints += 1
        if (self._complaints <= 20 and reason != self._complaint) or self._complaints.bit_count() == 1:
            _log.warning("rejected from %r (%d so far): %s", source, self._complaints, reason)
        self._complaint = reason


_PAIRS = "pairs, and a {} takes single frames: choose a pair learner, such as --model reservoir-single"
_SINGLES = "single frames, and a {} compares two: publish with --pairs, or choose --model patch-som"
