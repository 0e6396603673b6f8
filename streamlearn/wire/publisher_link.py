"""A learner's link to a streamlearn publisher: it asks for what it needs, from where it stands."""

import contextlib
from collections.abc import Iterator
from time import monotonic
from typing import TYPE_CHECKING

import zmq

from streamlearn.core.errors import InputError
from streamlearn.core.limits import MAX_FRAME_BYTES
from streamlearn.frames import Answer, Block
from streamlearn.wire import sockets
from streamlearn.wire.codec import decode, encode, shorten
from streamlearn.wire.deliveries import Chunk, Delivery, Ended, LiveFrame, Malformed, Opened, Position
from streamlearn.wire.links import Dialler
from streamlearn.wire.messages import Batch, Goodbye, Message, Offer, Refused, Settled, Stretch, Verdict, Want
from streamlearn.wire.pace import Pace

if TYPE_CHECKING:
    from streamlearn.wire.keys import Keys

PING = 1.0  # seconds between requests to a quiet publisher
PATIENCE = 5.0  # seconds that a request may go unanswered, at the least


class PublisherLink(Dialler):
    """Only a lost connection or a malformed message can lose data, and each leads to asking again."""

    def __init__(
        self, context: zmq.Context, endpoint: str, positions: dict[str, Position], keys: "Keys | None"
    ) -> None:
        self._keys, self._attempt = keys, 0
        self._offer = Offer("", "", None, False)
        self._over = False
        self._unsettled: set[int] = set()
        self._pace = Pace()
        self._patience = PATIENCE
        super().__init__(context, endpoint, positions)
        if keys is not None:
            self.awaited = "a publisher that shares these keys"

    def _new_socket(self) -> zmq.Socket:
        socket = sockets.new_socket(self.context, zmq.DEALER, self.endpoint, MAX_FRAME_BYTES, 8)
        if self._keys is not None:
            # The endpoint does not say which of the allowed publishers it is, so each key is tried in turn.
            allowed = self._keys.allowed() or [self._keys.public]
            socket.curve_publickey, socket.curve_secretkey = self._keys.public, self._keys.secret
            socket.curve_serverkey = allowed[self._attempt % len(allowed)]
        self._greeted, self._turn, self._ask_at = False, 0, 0.0
        self._unanswered_since: float | None = None
        return socket

    def ask(self, now: float) -> list[Delivery]:
        news = super().ask(now)
        if now < self._ask_at or self.socket.closed or self.finished:
            return news
        since = self._unanswered_since = self._unanswered_since or now
        if now - since > self._patience and not sockets.readable(self.socket):
            if self._greeted:  # on a slow network, a large frame may be holding up the reply
                self._patience = min(2 * self._patience, 300)
            return [*news, *self._hang_up("has gone quiet", 0)]
        self._pace.finish(now)
        self._want(now)
        return news

    def _want(self, now: float) -> None:
        self._ask_at = now + PING
        stream = self._offer.stream if self._greeted else ""
        at = self.positions.get(stream)
        if at is None:
            self._send(Want(stream, 0, None, 0, self._turn, self._pace.room, now))
        else:
            self._send(Want(stream, at.frames, at.lessons, self._settled(), self._turn, self._pace.room, now))

    def _send(self, message: Message) -> None:
        if not self.socket.closed:
            with contextlib.suppress(zmq.Again):  # nobody is reading; the next connection asks afresh
                sockets.send(self.socket, encode(message))

    def take(self, ready: list[zmq.Socket]) -> Iterator[Delivery]:
        if self._is_lost(ready):
            self._attempt += not self._greeted
            self._patience = PATIENCE
            yield from self._hang_up("was disconnected")
        elif (parts := sockets.receive(self.socket, self.socket in ready)) is not None:
            self._unanswered_since = None
            try:
                yield from self._read(decode(parts))
            except InputError as error:
                yield Malformed(self.endpoint, str(error))
                yield from self._hang_up("sent a malformed message", 0.5)

    def _read(self, message: Message) -> Iterator[Delivery]:
        if type(message) is Offer:
            yield from self._open(message)
        elif not self._greeted or message.stream != self._offer.stream:
            raise InputError("the message belongs to no stream that was offered")
        elif type(message) is Stretch and self._offer.length is not None:
            yield from self._stretch(message, self._offer.length)
        elif type(message) is Batch and self._offer.length is None:
            yield from self._batch(message)
        else:
            raise InputError(f"a {type(message).__name__.lower()} message does not belong in this stream")
        at = self.positions.get(self._offer.stream, Position())
        if self._offer.length is not None and at.frames >= self._offer.length and not self._over:
            yield from self._finish(True, 0)

    def _open(self, offer: Offer) -> Iterator[Delivery]:
        new = offer.stream not in ("", self._offer.stream)
        if new:
            if self._offer.length is None:  # a live stream never comes back
                self.positions.pop(self._offer.stream, None)
            self._offer, self._over = offer, False
            self._unsettled.clear()
        if offer.stream and (new or not self._greeted):
            self._greeted, self._turn, self._ask_at = True, 0, 0.0
        if not self._over:
            yield from self._become("connected", f"connected to {self.endpoint}")
        if new:
            yield Opened(self.endpoint, offer.stream, offer.name or self.endpoint, offer.length, offer.pairs)

    def _stretch(self, stretch: Stretch, length: int) -> Iterator[Delivery]:
        at = self.positions.get(stretch.stream, Position())
        if stretch.start > at.frames or stretch.stop > length:
            raise InputError(f"positions {stretch.start} to {stretch.stop} came when {at.frames} was due")
        if stretch.stop > at.frames:  # its start may have come before, by another connection or endpoint
            skipped = tuple(entry for entry in stretch.skipped if entry[0] >= at.frames)
            cut = at.frames - stretch.start - (len(stretch.skipped) - len(skipped))
            position = self.positions[stretch.stream] = Position(stretch.stop)
            block = Block(stretch.X[cut:], stretch.labels[cut:], skipped)
            yield Chunk(self.endpoint, stretch.stream, position, at.frames, block)
        self._want(monotonic())

    def _batch(self, batch: Batch) -> Iterator[Delivery]:
        now, stream, name = monotonic(), batch.stream, self._offer.name or self.endpoint
        self._turn, self._ask_at = self._turn + 1, 0.0
        first = next((item.lesson for item in batch.items if item.label is not None), batch.lessons)
        frames, lessons, captured = self.positions.get(stream) or (0, first, 0)
        new = [
            (item, x)
            for item, x in zip(batch.items, batch.X, strict=True)
            if (item.number >= frames if item.label is None else item.lesson >= lessons)
        ]
        dropped = max(0, batch.captured - captured - sum(item.counts for item, _ in new))
        self._pace.begin(sum(item.label is not None for item, _ in new), now)
        sent = min(batch.clock, now)
        for (number, time, age, y, lesson, newest, late, counts), x in new:
            if y is not None:
                self._unsettled.add(lesson)
                lessons = lesson + 1
            frames, captured = max(frames, number + 1) if newest else frames, captured + counts + dropped
            at = Position(frames, lessons, captured)
            yield LiveFrame(
                self.endpoint, stream, at, name, number, x, y, newest, late, counts, dropped, time, sent - age
            )
            dropped = 0
        self.positions[stream] = Position(
            frames, max(lessons, batch.lessons), captured + dropped * bool(batch.end)
        )
        if batch.end and not self._over:
            yield from self._finish(batch.end == "finished", dropped)

    def _finish(self, finite: bool, dropped: int) -> Iterator[Delivery]:
        stream = self._offer.stream
        self._over, self.finished = True, finite
        yield Ended(self.endpoint, stream, self.positions.get(stream, Position()), finite, dropped)
        if finite:
            yield from self._become("ended", f"the stream from {self.endpoint} has ended")
        else:
            yield from self._become("waiting", f"{self.endpoint} has stopped; waiting for it")

    def _settled(self) -> int:
        return min(self._unsettled) if self._unsettled else self.positions[self._offer.stream].lessons

    def answer(self, frame: LiveFrame, answer: Answer) -> None:
        label, confidence, unknown = answer
        self._send(Verdict(frame.stream, frame.number, label, float(confidence), bool(unknown)))

    def settle(self, frame: LiveFrame, refusal: str | None) -> None:
        if refusal is not None:
            self._send(Refused(frame.stream, frame.number, shorten(refusal)))
        if frame.y is not None and frame.stream == self._offer.stream:
            self._unsettled.discard(frame.position.lessons - 1)
            self._send(Settled(frame.stream, self._settled()))

    def close(self) -> None:
        if self._greeted:
            self._send(Goodbye(self._offer.stream))
        self._close(500 if self._greeted else 0)
