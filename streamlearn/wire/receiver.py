"""The learner's side of the wire: many endpoints, one loop."""

import math
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import zmq

from streamlearn.core.archive import StrPath
from streamlearn.core.errors import InputError, check_choice, check_positive
from streamlearn.frames import Answer
from streamlearn.wire.deliveries import Delivery, LiveFrame, Position
from streamlearn.wire.imagezmq_links import Hub, Listener
from streamlearn.wire.links import Link
from streamlearn.wire.publisher_link import PublisherLink
from streamlearn.wire.sockets import Bell, check_endpoint

PROTOCOLS = ("streamlearn", "imagezmq", "imagezmq-pubsub")
_TICK = 0.1  # seconds between looks at the links' timers
_READABLE = int(zmq.POLLIN)


class Receiver:
    """Polls endpoints fairly, and carries answers and acknowledgements back.

    `positions` has the last `position` that was stored for each stream; nothing up to it is delivered
    again. The receiver starts no thread, and only `wake` may be called from another.
    """

    def __init__(
        self,
        endpoints: str | Sequence[str],
        positions: Mapping[str, Sequence[int]] | None = None,
        *,
        protocol: str = "streamlearn",
        keys: StrPath | None = None,
        open: bool = False,
        units_per_metre: float | None = None,
    ) -> None:
        check_choice("the protocol", protocol, PROTOCOLS)
        kind, option = _link_kind(protocol, keys, units_per_metre)
        given = endpoints if isinstance(endpoints, list | tuple) else [endpoints]
        names = dict.fromkeys(check_endpoint(endpoint, open or keys is not None) for endpoint in given)
        if not names:
            raise InputError("at least one endpoint is needed")
        self._positions: dict[str, Position] = {}
        self.resume(positions or {})
        self._context, self._bell = zmq.Context(), Bell()
        self._links: dict[str, Link] = {}
        try:
            for name in names:
                link = kind(self._context, name, self._positions, option)
                self._links[link.endpoint] = link
        except BaseException:
            self.close()
            raise

    @property
    def endpoints(self) -> list[str]:
        return list(self._links)

    @property
    def states(self) -> dict[str, str]:
        """Whether each endpoint is "waiting", "connected" or "ended"."""
        return {endpoint: link.state for endpoint, link in self._links.items()}

    @property
    def finished(self) -> bool:
        """Whether every endpoint's stream has run out."""
        return all(link.finished for link in self._links.values())

    def resume(self, positions: Mapping[str, Sequence[int]]) -> None:
        """Add stored positions. For a stream that was just `Opened`, there is time until the next `poll`."""
        self._positions.update({stream: Position(*position) for stream, position in positions.items()})

    def poll(self, timeout: float | None = None) -> list[Delivery]:
        """Ask for frames and give what has come, waiting up to `timeout` seconds for anything at all.

        Handle the deliveries in order before polling again: that is what keeps live frames fresh.
        """
        now = monotonic()
        deadline = math.inf if timeout is None else now + timeout
        while True:
            deliveries: list[Delivery] = []
            owners: dict[Any, Link | None] = {self._bell.fileno(): None}
            for link in self._links.values():
                deliveries += link.ask(now)
                if not link.finished:
                    owners.update(dict.fromkeys(link.sockets, link))
            wait = 0 if deliveries else math.ceil(1000 * max(0, min(deadline - now, _TICK)))
            ready = [socket for socket, _ in zmq.zmq_poll([(socket, _READABLE) for socket in owners], wait)]
            for owner in dict.fromkeys(map(owners.get, ready)):
                if owner is None:
                    self._bell.silence()
                    deadline = now
                else:
                    deliveries += owner.take(ready)
            if deliveries or (now := monotonic()) >= deadline:
                return deliveries

    def answer(self, frame: LiveFrame, answer: Answer) -> None:
        """Send a prediction back. For a labelled frame, do so before acknowledging it."""
        self._links[frame.source].answer(frame, answer)

    def acknowledge(self, frame: LiveFrame) -> None:
        """Say that a labelled frame is durable. Until then its sender keeps it, and sends it to a restart."""
        self._links[frame.source].settle(frame, None)

    def refuse(self, frame: LiveFrame, reason: str) -> None:
        """Tell the sender that a frame cannot be used. It will not come again."""
        self._links[frame.source].settle(frame, reason)

    def wake(self) -> None:
        """Make the current or the next `poll` return."""
        self._bell.ring()

    def close(self) -> None:
        if not self._context.closed:
            for link in self._links.values():
                link.close()
            self._bell.close()
            self._context.destroy(0)

    def __enter__(self) -> "Receiver":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _link_kind(protocol: str, keys: StrPath | None, units_per_metre: float | None) -> tuple[Any, Any]:
    """A protocol's class of link, and the one option that it takes."""
    if protocol != "streamlearn":
        if keys is not None:
            raise InputError("imagezmq senders cannot use keys: beyond loopback they need --open")
        if units_per_metre is not None:
            check_positive("units_per_metre", units_per_metre)
        return Hub if protocol == "imagezmq" else Listener, units_per_metre
    if units_per_metre is not None:
        raise InputError("a publisher sends the unit with each frame: give --units-per-metre to `publish`")
    if keys is None:
        return PublisherLink, None
    from streamlearn.wire.keys import Keys

    return PublisherLink, Keys(keys, "learner")
