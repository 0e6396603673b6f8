"""The side that has the frames."""

import atexit
import logging
import threading
import time as clock
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from streamlearn.core.archive import StrPath
from streamlearn.core.errors import InputError, check_positive, check_whole
from streamlearn.frames import Label, Live, Seekable, check_sample, plain_label
from streamlearn.wire.codec import check_labels, encode, shorten
from streamlearn.wire.live_feed import BacklogFullError, Follower, LiveFeed
from streamlearn.wire.lossless_feed import Reader
from streamlearn.wire.messages import Goodbye, Message, Offer, Refused, Settled, Verdict, Want
from streamlearn.wire.sockets import DEFAULT_ENDPOINT
from streamlearn.wire.station import Peer, Station

_UNREAD = 10_000  # predictions, and refusals, that are kept until they are asked for
_log = logging.getLogger("streamlearn")


class Prediction(NamedTuple):
    """A learner's answer to the frame with this number."""

    number: int
    label: Label
    confidence: float
    unknown: bool


class Refusal(NamedTuple):
    """Why a learner could not use the frame with this number."""

    number: int
    reason: str


class UndeliveredError(OSError):
    """A publisher was closed with labels that no learner had acknowledged."""


class Publisher:
    """Serves one stream to any number of learners: a source with `serve`, or live frames with `send`.

    It listens from the moment it is made, and any thread may call it. An endpoint beyond loopback needs
    `keys` (a folder from `streamlearn keys`) or `open=True`. `ring_bytes` of recent frames are kept for
    late labels, and `backlog_bytes` of labelled frames until they are acknowledged.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        *,
        name: str = "",
        keys: StrPath | None = None,
        open: bool = False,
        ring_bytes: int = 128 * 2**20,
        backlog_bytes: int = 256 * 2**20,
    ) -> None:
        check_whole("ring_bytes", ring_bytes, low=0)
        check_whole("backlog_bytes", backlog_bytes)
        self._feed = LiveFeed(ring_bytes, backlog_bytes)
        self._source: Seekable | None = None
        self._offer = Offer("", shorten(name), None, False)
        self._predictions: deque[Prediction] = deque(maxlen=_UNREAD)
        self._refusals: deque[Refusal] = deque(maxlen=_UNREAD)
        self._refused = 0
        self._unreadable: set[int] = set()
        self._end = ""
        self._station = Station(endpoint, keys, open, self._handle)
        self.endpoint = self._station.start()
        atexit.register(self.close)

    def serve(self, source: Seekable | Live, *, background: bool = False) -> None:
        """Serve a source until `close`: losslessly if it can seek, and otherwise live, closing at its end."""
        if not isinstance(source, Seekable | Live):
            raise InputError(
                f"serve takes a source, not a {type(source).__name__}: pass it through open_source"
            )
        if isinstance(source, Seekable):
            offer = self._offer._replace(stream=source.stream_id, length=len(source), pairs=source.pairs)
            with self._using():
                if self._offer.stream:
                    raise InputError("a publisher carries one stream, and this one has begun")
                self._source = source
                self._announce(offer)
        work = self._serve_lossless if isinstance(source, Seekable) else lambda: self._serve_live(source)
        if background:
            threading.Thread(target=work, name="streamlearn source", daemon=True).start()
        else:
            work()

    def send(self, x: Any, label: Label = None, *, time: float | None = None) -> int:
        """Offer a copy of a frame or a pair as the newest, and give its number. It never waits.

        `time` is `time.time()` at capture, by default now. With a label and a full backlog, this raises
        `BacklogFullError` and nothing is sent.
        """
        now, taken = clock.time(), clock.monotonic()
        if time is not None:
            check_positive("time", time, or_zero=True)
            now, taken = float(time), taken - max(0.0, now - time)
        x, y = check_sample(x), None if label is None else _sendable(label)
        x = (x[0].copy(), x[1].copy()) if isinstance(x, tuple) else x.copy()
        with self._using():
            if not self._offer.stream:
                self._announce(self._offer._replace(stream=self._feed.stream, pairs=isinstance(x, tuple)))
            if self._source is not None:
                raise InputError("this publisher serves a source: live frames need one of their own")
            if isinstance(x, tuple) != self._offer.pairs:
                raise InputError("a stream holds single frames or pairs, not both")
            return self._add(self._feed.add, x, y, now, taken)

    def label(self, number: int, y: Label) -> None:
        """Label a frame that was sent, in any order. Giving it the same label again does nothing.

        This raises `ExpiredError` or `BacklogFullError` if the label cannot be taken.
        """
        check_whole("a frame number", number, low=0)
        with self._using():
            self._add(self._feed.label, int(number), _sendable(y))

    def predictions(self, timeout: float | None = 0) -> list[Prediction]:
        """The predictions that came since the last call. If there is none, wait up to `timeout` seconds."""
        with self._station.lock:
            self._station.watch(self._predictions.__len__, timeout)
            return _drain(self._predictions)

    def refusals(self) -> list[Refusal]:
        """The frames that learners refused since the last call."""
        with self._station.lock:
            return _drain(self._refusals)

    @property
    def pending(self) -> int:
        """How many labels no learner has acknowledged or refused yet."""
        return self._feed.lessons - self._feed.settled

    @property
    def learners(self) -> int:
        """How many learners were heard from in the last ten seconds and have not left."""
        with self._station.lock:
            return len(self._station.present())

    @property
    def malformed(self) -> int:
        """How many messages could not be read."""
        return self._station.malformed

    def wait_for_learners(self, count: int = 1, timeout: float | None = None) -> bool:
        """Wait until so many learners are connected, and say whether they are."""
        with self._station.lock:
            return self._station.wait(lambda: self.learners >= count, timeout)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until no label is pending, and say whether that is so."""
        with self._station.lock:
            return self._station.wait(lambda: not self.pending, timeout)

    def close(self, timeout: float | None = 10.0, *, finished: bool = False) -> None:
        """Deliver the labels that are waiting, then stop. With `finished`, the learners stop too.

        If `timeout` seconds pass with no label acknowledged and some remain, this raises `UndeliveredError`.
        """
        atexit.unregister(self.close)
        try:
            with self._station.lock:
                if self._station.closed:
                    return
                self._end = self._end or ("finished" if finished else "stopped")
                if self._source is None:
                    self._deliver(timeout)
                    self._say_goodbye()
        except KeyboardInterrupt:
            _log.warning("interrupted with %d labels not acknowledged", self.pending)
            raise
        finally:
            self._station.close()
        if self.pending:
            raise UndeliveredError(f"the publisher closed before {self.pending:,} labels were acknowledged")

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            self.close(10.0 if kind is None else 1.0)
        except UndeliveredError as error:
            if kind is None:
                raise
            _log.warning("%s", error)

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._station.lock:
            if self._end:
                raise InputError("the publisher is closed")
            try:
                yield
            finally:
                self._station.pump()

    def _announce(self, offer: Offer) -> None:
        self._offer = offer
        for peer in self._station.peers.values():
            self._station.send(peer, encode(offer))

    def _handle(self, peer: Peer, message: Message) -> None:
        if type(message) is Goodbye:
            del self._station.peers[peer.address]
        elif type(message) is Want:
            if not (message.stream and message.stream == self._offer.stream and self._want(peer, message)):
                self._station.send(peer, encode(self._offer))
        elif message.stream != self._feed.stream:
            return
        elif type(message) is Verdict:
            self._predictions.append(Prediction(*message[1:]))
        elif type(message) is Refused:
            self._refusals.append(Refusal(message.number, message.reason))
            self._refused += 1
            if self._refused.bit_count() == 1:
                _log.warning("a learner refused frame %d: %r", message.number, message.reason)
        elif type(message) is Settled and isinstance(peer.progress, Follower):
            self._feed.settle(peer.progress, message.lessons)
            self._feed.release([p.progress for p in self._station.peers.values() if p.progress])

    def _want(self, peer: Peer, want: Want) -> bool:
        """Act on a request, and say whether it was news. A repeated one is asking for a sign of life."""
        if self._source is not None:
            if peer.progress is None or want.frames > peer.progress.sent:
                peer.progress = Reader(self._source, want.frames, self._unreadable)
                return True
            return peer.progress.confirm(want.frames)
        if peer.progress is None and want.lessons is not None:
            self._forget_predecessor(want.lessons)
        repeated = peer.progress is not None and peer.progress.room > 0
        peer.progress = self._feed.follow(peer.progress, want, clock.monotonic())
        return self._send_batch(peer) or not repeated

    def _forget_predecessor(self, lessons: int) -> None:
        """A learner that comes with a position is back: keep nothing more for its old connection."""
        present = self._station.probe(encode(self._offer))
        for peer in self._station.peers.values():
            if (
                peer not in present
                and peer.progress
                and peer.progress.settled <= lessons <= peer.progress.lessons
            ):
                del self._station.peers[peer.address]
                return

    def _send_batch(self, peer: Peer, end: str = "") -> bool:
        try:
            batch = self._feed.batch(peer.progress, clock.monotonic(), end) if peer.progress else None
            if batch is not None:
                self._station.send(peer, encode(batch))
        except KeyboardInterrupt:  # it may not have gone out, so the learner's next request is what counts
            peer.progress = None
            raise
        return batch is not None

    def _add(self, add: Any, *arguments: Any) -> Any:
        try:
            result = add(*arguments)
        except BacklogFullError:  # give up what is kept only for learners that have gone
            self._feed.release(self._followers())
            result = add(*arguments)
        for peer in self._station.peers.values():
            self._send_batch(peer)
        return result

    def _followers(self) -> list[Follower]:
        """The live stream's learners that are still there."""
        self._station.probe(encode(self._offer))
        self._station.pump()
        return [peer.progress for peer in self._station.present() if peer.progress]

    def _serve_lossless(self) -> None:
        station = self._station

        def hungry() -> list[Peer]:
            return [p for p in station.peers.values() if p.reachable and p.progress and p.progress.hungry]

        while True:
            with station.lock:
                station.wait(hungry, None)
                if station.closed:
                    return
                turns = [(peer, peer.progress) for peer in hungry()]
            for peer, reader in turns:
                stop, parts = next(reader.messages)
                with station.lock:
                    if not station.closed and peer.progress is reader:
                        reader.note_sent(stop)
                        station.send(peer, parts)
                        station.pump()

    def _serve_live(self, source: Live) -> None:
        unlabelled = 0
        with closing(source.captures()) as captures:  # type: ignore[type-var]
            for x, y, time in captures:
                with self._station.lock:
                    if self._end:
                        return
                    try:
                        self.send(x, y, time=time)
                    except BacklogFullError:  # a camera cannot wait, and its picture should still be seen
                        self._refusals.append(Refusal(self.send(x, time=time), "the backlog was full"))
                        unlabelled += 1
                        if unlabelled.bit_count() == 1:
                            _log.warning(
                                "the backlog is full: %d frames went without their label", unlabelled
                            )
        if self._feed.captured and not self.learners:
            _log.warning("the source has ended; waiting for a learner")
        with self._station.lock:
            self._station.wait(lambda: self._station.present() or not self._feed.captured, None)
        self.close(None, finished=True)

    def _deliver(self, timeout: float | None) -> None:
        """Wait for every learner to settle every label, for as long as they are getting on with it."""
        least, since, told = None, clock.monotonic(), False
        while not self._station.closed:
            owed = [self.pending, *(self._feed.lessons - f.settled for f in self._followers())]
            if not any(owed):
                return
            if least is None or sum(owed) < least:
                least, since = sum(owed), clock.monotonic()
            waited = clock.monotonic() - since
            if timeout is not None and waited >= timeout:
                return
            if waited > 1 and not told:
                _log.warning("waiting for a learner to acknowledge %d labels", max(owed))
                told = True
            self._station.wait(bool, 0.02)

    def _say_goodbye(self) -> None:
        """Send each learner the last frame and the end, and give it a moment to answer."""
        if not self._offer.stream:
            self._announce(self._offer._replace(stream=self._feed.stream))
        ended: set[bytes] = set()
        deadline = clock.monotonic() + 1
        while not self._station.closed and clock.monotonic() < deadline:
            for peer in list(self._station.peers.values()):
                if peer.address not in ended and self._send_batch(peer, self._end):
                    ended.add(peer.address)
            self._followers()
            if all(p.address in ended and p.progress and p.progress.room for p in self._station.present()):
                return
            self._station.wait(bool, 0.005)


def _sendable(label: Label) -> Label:
    label = plain_label(label)
    check_labels([label])
    return label


def _drain(waiting: deque[Any]) -> list[Any]:
    items = list(waiting)
    waiting.clear()
    return items
