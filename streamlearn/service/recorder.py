"""A stream from the wire into a recording. It goes on where the file left off, and writes nothing twice."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from streamlearn.core.errors import InputError
from streamlearn.sources.recording import Recording
from streamlearn.wire.deliveries import Chunk, Delivery, Ended, LiveFrame, Malformed, Opened, Status
from streamlearn.wire.receiver import Receiver

_HELD_FRAMES = 128  # that may wait for the disk; past this, a live stream drops and a lossless one waits
_RECENT = 100_000  # unlabelled frames that are remembered, for a late label to be attached to
_STREAMS = 500  # whose positions are kept in the file


class Recorder:
    """Writes in its own thread, so that a sync costs no live frame. A label is acknowledged once synced."""

    def __init__(
        self, recording: Recording, endpoint: str, say: Callable[[str], None], **options: Any
    ) -> None:
        self._recording, self._say = recording, say
        self._positions = recording.metadata.get("recorded_positions", {})
        self._opened: dict[str, Opened] = {}
        self._unlabelled: dict[tuple[str, int], None] = {}
        self._stopping = False
        self.written = self.dropped = self.rejected = 0
        self.receiver = Receiver([endpoint], self._positions, **options)

    def stop(self) -> None:
        """Make `run` return once what has arrived is written. A signal handler may call this."""
        self._stopping = True
        self.receiver.wake()

    def run(self) -> None:
        """Record until the stream runs out or `stop` is called."""
        held: list[Delivery] = []
        writing: Future[list[tuple[LiveFrame, str | None]]] | None = None
        with self.receiver, ThreadPoolExecutor(1) as disk:
            while not (over := self._stopping or self.receiver.finished) or held or writing:
                full = (
                    sum(_HELD_FRAMES if type(delivery) is Chunk else 1 for delivery in held) >= _HELD_FRAMES
                )
                if writing and (over or full or writing.done()):
                    self._settle(writing.result())
                    writing = None
                if held and not writing:
                    writing, held = disk.submit(self._write, held), []
                    writing.add_done_callback(lambda _: self.receiver.wake())
                if not over:
                    held += self.receiver.poll()

    def _settle(self, outcomes: list[tuple[LiveFrame, str | None]]) -> None:
        for frame, refusal in outcomes:
            if refusal is None:
                self.receiver.acknowledge(frame)
            else:
                self.receiver.refuse(frame, refusal)

    def _write(self, deliveries: list[Delivery]) -> list[tuple[LiveFrame, str | None]]:
        outcomes, written = [], self.written
        try:
            with self._recording.batch():
                for delivery in deliveries:
                    if isinstance(delivery, LiveFrame):
                        outcomes.append((delivery, self._write_live(delivery)))
                    else:
                        self._note(delivery)
                    if isinstance(delivery, Chunk | LiveFrame | Ended):
                        self._positions.pop(delivery.stream, None)
                        self._positions[delivery.stream] = delivery.position
                self._positions = dict(list(self._positions.items())[-_STREAMS:])
                self._recording.metadata |= {"recorded_positions": self._positions}
        except OSError:
            self.written = written
            raise
        return outcomes

    def _note(self, delivery: Delivery) -> None:
        match delivery:
            case Status():
                self._say(delivery.text)
            case Opened():
                self._opened[delivery.source] = delivery
            case Ended():
                self.dropped += delivery.dropped
            case Malformed():
                self._reject(delivery.reason)
            case Chunk(source, stream, position, start, (X, labels, skipped)):
                opened, unreadable = self._opened[source], dict(skipped)
                for reason in unreadable.values():
                    self._reject(reason)
                numbers = (number for number in range(start, position.frames) if number not in unreadable)
                for x, y, number in zip(X, labels, numbers, strict=False):
                    self._append(
                        tuple(x) if opened.pairs else x, y, stream, camera=opened.name, number=number
                    )

    def _write_live(self, frame: LiveFrame) -> str | None:
        self.dropped += frame.dropped
        key, fields = (frame.stream, frame.number), {"camera": frame.name, "number": frame.number}
        if frame.late and key in self._unlabelled:
            return self._append(None, frame.y, frame.stream, kind="label", **fields)
        if frame.y is None and not frame.counts:  # it will come again with its label
            return None
        refusal = self._append(frame.x, frame.y, frame.stream, time=frame.time, **fields)
        if frame.y is None and refusal is None:
            self._unlabelled[key] = None
            if len(self._unlabelled) > 2 * _RECENT:
                self._unlabelled = dict.fromkeys(list(self._unlabelled)[_RECENT:])
        return refusal

    def _append(self, x: Any, y: Any, stream: str, **fields: Any) -> str | None:
        try:
            self._recording.append(x, y, data={"stream": stream}, **fields)
        except InputError as error:
            self._reject(str(error))
            return str(error)
        self.written += x is not None
        return None

    def _reject(self, reason: str) -> None:
        self.rejected += 1
        if self.rejected <= 20 or self.rejected.bit_count() == 1:
            self._say(f"skipped ({self.rejected:,} so far): {reason}")
