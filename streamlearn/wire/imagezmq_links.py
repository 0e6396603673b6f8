"""Links to unmodified imagezmq senders: the hub for REQ/REP, and the subscriber for PUB/SUB."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import zmq

from streamlearn.core.errors import InputError
from streamlearn.core.limits import MAX_FRAME_BYTES
from streamlearn.frames import Answer
from streamlearn.wire import sockets
from streamlearn.wire.deliveries import Delivery, LiveFrame, Malformed, Opened, Position
from streamlearn.wire.imagezmq_codec import Header, read_frame, read_header, write_refusal, write_reply
from streamlearn.wire.links import Dialler, Link
from streamlearn.wire.messages import Parts

MAX_CAMERAS = 256  # names on one endpoint; later ones share a stream, since some senders put a counter in msg
_QUEUE = 64
_QUIET = 10.0  # seconds without a frame after which a hub is waiting again


class Cameras:
    """Numbers the frames of one endpoint. Each camera's name is a stream."""

    def __init__(self, link: Link, units_per_metre: float | None) -> None:
        self._link, self._unit = link, units_per_metre
        self._opened: set[str] = set()
        self._admitted: set[str] = set()

    def stream_of(self, header: Header) -> str:
        if len(self._admitted) < MAX_CAMERAS:
            self._admitted.add(header.name)
        return f"imagezmq {self._link.endpoint} {header.name if header.name in self._admitted else ''}"

    def deliver(self, header: Header, payload: object, newest: bool, dropped: int) -> list[Delivery]:
        """The frame, last, after the news of its stream if that is new."""
        x, taken = read_frame(header, payload, self._unit), time.monotonic()
        source, stream = self._link.endpoint, self.stream_of(header)
        name = header.name if header.name in self._admitted and header.name else source
        frames, lessons, captured = self._link.positions.get(stream, Position())
        if header.label is not None:
            lessons = 0 if header.id is None else header.id + 1
        at = self._link.positions[stream] = Position(frames + dropped + 1, lessons, captured + dropped + 1)
        frame = LiveFrame(
            source,
            stream,
            at,
            name,
            at.frames - 1,
            x,
            header.label,
            newest,
            False,
            True,
            dropped,
            time.time(),
            taken,
        )
        if stream in self._opened:
            return [frame]
        self._opened.add(stream)
        return [Opened(source, stream, name, None, False), frame]


@dataclass(slots=True)
class _Request:
    envelope: Parts
    labelled: bool
    id: int | None
    answer: Answer | None = None


class Hub(Link):
    """Listens where an imagezmq hub would. A sender waits for its reply, which for a label means durable."""

    awaited = "imagezmq senders"

    def __init__(
        self, context: zmq.Context, endpoint: str, positions: dict[str, Position], unit: float | None
    ) -> None:
        self.socket = sockets.new_socket(context, zmq.ROUTER, endpoint, MAX_FRAME_BYTES, 2)
        super().__init__(context, sockets.bind(self.socket, endpoint), positions)
        self._cameras = Cameras(self, unit)
        self._requests: dict[tuple[str, int], _Request] = {}
        self._heard = 0.0

    def ask(self, now: float) -> list[Delivery]:
        for key in [key for key, request in self._requests.items() if not request.labelled]:
            sockets.send(self.socket, [*self._requests.pop(key).envelope, write_reply(None, False)])
        if self.state == "connected" and now - self._heard > _QUIET and not sockets.readable(self.socket):
            return self._become("waiting", f"waiting for {self.awaited} at {self.endpoint}")
        return super().ask(now)

    def take(self, ready: list[zmq.Socket]) -> Iterator[Delivery]:
        served: set[bytes] = set()
        while len(served) < _QUEUE and (parts := sockets.receive(self.socket)) is not None:
            self._heard = time.monotonic()
            yield from self._become("connected", f"receiving at {self.endpoint}")
            cut = next((index + 1 for index, part in enumerate(parts[:4]) if not len(part)), 1)
            try:
                yield from self._read(parts[:cut], parts[cut:])
            except InputError as error:
                sockets.send(self.socket, [*parts[:cut], write_refusal(str(error))])
                yield Malformed(self.endpoint, str(error))
            if bytes(parts[0]) in served:  # the socket takes senders in turn, so each has had one
                return
            served.add(bytes(parts[0]))

    def _read(self, envelope: Parts, parts: Parts) -> list[Delivery]:
        header = read_header(parts)
        stream = self._cameras.stream_of(header)
        labelled = header.label is not None
        if labelled and header.id == self.positions.get(stream, Position()).lessons - 1:
            for (other, _), request in self._requests.items():
                if (other, request.id) == (stream, header.id):  # not durable yet: reply to the new connection
                    request.envelope = envelope
                    return []
            sockets.send(self.socket, [*envelope, write_reply(None, True)])
            return []
        news = self._cameras.deliver(header, parts[1], True, 0)
        self._requests[stream, self.positions[stream].frames - 1] = _Request(envelope, labelled, header.id)
        return news

    def answer(self, frame: LiveFrame, answer: Answer) -> None:
        if request := self._requests.get((frame.stream, frame.number)):
            request.answer = answer
            if not request.labelled:
                self.settle(frame, None)

    def settle(self, frame: LiveFrame, refusal: str | None) -> None:
        if request := self._requests.pop((frame.stream, frame.number), None):
            if refusal is not None and request.labelled:  # a second try is no duplicate
                self.positions[frame.stream] = self.positions[frame.stream]._replace(lessons=0)
            reply = (
                write_reply(request.answer, request.labelled) if refusal is None else write_refusal(refusal)
            )
            sockets.send(self.socket, [*request.envelope, reply])

    def close(self) -> None:
        self.ask(0.0)
        super().close()


class Listener(Dialler):
    """Subscribes to a PUB sender. Of the frames that are waiting, it takes the labelled and the newest."""

    awaited = "an imagezmq sender"

    def __init__(
        self, context: zmq.Context, endpoint: str, positions: dict[str, Position], unit: float | None
    ) -> None:
        super().__init__(context, endpoint, positions)
        self._cameras = Cameras(self, unit)
        self._passed: dict[str, int] = {}

    def _new_socket(self) -> zmq.Socket:
        socket = sockets.new_socket(self.context, zmq.SUB, self.endpoint, MAX_FRAME_BYTES, _QUEUE)
        socket.subscribe(b"")
        return socket

    def take(self, ready: list[zmq.Socket]) -> Iterator[Delivery]:
        if self._is_lost(ready):
            yield from self._hang_up("was disconnected")
            return
        waiting: list[tuple[str, Header, object]] = []
        for _ in range(2 * _QUEUE):
            if (parts := sockets.receive(self.socket)) is None:
                break
            yield from self._become("connected", f"connected to {self.endpoint}")
            try:
                header = read_header(parts)
                waiting.append((self._cameras.stream_of(header), header, parts[1]))
            except InputError as error:
                yield Malformed(self.endpoint, str(error))
        last = {stream: index for index, (stream, _, _) in enumerate(waiting)}
        for index, (stream, header, payload) in enumerate(waiting):
            passed = self._passed.get(stream, 0)
            if header.label is None and index != last[stream]:
                self._passed[stream] = passed + 1
                continue
            try:
                yield from self._cameras.deliver(header, payload, index == last[stream], passed)
                self._passed[stream] = 0
            except InputError as error:
                yield Malformed(self.endpoint, str(error))
