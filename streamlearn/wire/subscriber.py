"""A stream from the wire, as the (x, y) that river expects."""

import logging
from collections.abc import Iterator
from typing import Any

from streamlearn.core.errors import InputError
from streamlearn.frames import Block, Label, Sample
from streamlearn.wire.deliveries import Chunk, Ended, LiveFrame, Malformed, Opened, Status
from streamlearn.wire.receiver import Receiver
from streamlearn.wire.sockets import DEFAULT_ENDPOINT, check_endpoint

_log = logging.getLogger("streamlearn")


class Subscription:
    """Each pass over it connects afresh, and ends when the stream runs out or its publisher is closed.

    The counts are those of the latest pass: frames `dropped` by a live stream, positions `skipped` as
    unreadable by a lossless one, and `malformed` messages.
    """

    def __init__(self, endpoint: str, options: dict[str, Any]) -> None:
        self._endpoint, self._options = endpoint, options
        self.dropped = self.skipped = self.malformed = 0

    def __iter__(self) -> Iterator[tuple[Sample, Label]]:
        for (X, y, _), pairs in self._read():
            yield from zip(map(tuple, X) if pairs and not isinstance(X, list) else X, y, strict=True)

    def blocks(self) -> Iterator[Block]:
        """The same samples in the blocks that they travel in, for `predict_learn_many`."""
        return (block for block, _ in self._read())

    def _read(self) -> Iterator[tuple[Block, bool]]:
        self.dropped = self.skipped = self.malformed = 0
        opened: Opened | None = None
        with Receiver([self._endpoint], **self._options) as receiver:
            while True:
                for delivery in receiver.poll():
                    match delivery:
                        case Opened():
                            if opened and opened.length is not None:
                                raise InputError(
                                    f"{delivery.source} changed to another stream part-way through"
                                )
                            opened = delivery
                        case Chunk(block=block):
                            self.skipped += len(block.skipped)
                            for _, reason in block.skipped:
                                _log.warning("skipped %r", reason)
                            yield block, bool(opened and opened.pairs)
                        case LiveFrame():
                            self.dropped += delivery.dropped
                            receiver.acknowledge(delivery)
                            if delivery.counts or delivery.y is not None:
                                yield Block([delivery.x], [delivery.y]), False
                        case Ended():
                            self.dropped += delivery.dropped
                            return
                        case Malformed():
                            self.malformed += 1
                            if self.malformed.bit_count() == 1:
                                _log.warning("skipped a malformed message: %s", delivery.reason)
                        case Status():
                            _log.log(
                                logging.WARNING if delivery.state == "waiting" else logging.INFO,
                                delivery.text,
                            )


def subscribe(endpoint: str = DEFAULT_ENDPOINT, **options: Any) -> Subscription:
    """Iterate over a publisher's (x, y). The options are `Receiver`'s: keys, open, protocol, units_per_metre.

    A source that can seek comes whole and in order, even if its publisher is restarted. A live one gives
    its newest frame, with y = None, and every labelled frame; a label is acknowledged as it is handed
    to the loop.
    """
    protected = bool(options.get("open")) or options.get("keys") is not None
    return Subscription(check_endpoint(endpoint, protected), options)
