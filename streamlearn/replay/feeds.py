"""How a stream reaches a run: straight from memory, or over ZeroMQ. The blocks are the same either way."""

import itertools
from collections.abc import Generator

import numpy as np

from streamlearn.frames import Block, Seekable


def direct(stream: Seekable, edges: list[int]) -> Generator[Block, None, None]:
    """The blocks between consecutive `edges`."""
    yield from itertools.starmap(stream.read, itertools.pairwise(edges))


def over_wire(stream: Seekable, edges: list[int]) -> Generator[Block, None, None]:
    """The same blocks, published on a loopback port, received, and cut as `direct` cuts them."""
    from streamlearn.wire.publisher import Publisher
    from streamlearn.wire.subscriber import subscribe

    with Publisher("tcp://127.0.0.1:*") as publisher:
        publisher.serve(stream, background=True)
        arriving = subscribe(publisher.endpoint).blocks()
        waiting = Block([], [])
        for start, stop in itertools.pairwise(edges):
            parts, size = [waiting] if waiting.y else [], stop - start
            while sum(len(part.y) for part in parts) < size:
                parts.append(next(arriving))
            X, y = _joined(parts)
            waiting = Block(X[size:], y[size:])
            yield Block(X[:size], y[:size])


def _joined(parts: list[Block]) -> tuple[np.ndarray | list[object], list[object]]:
    y = [label for part in parts for label in part.y]
    if all(isinstance(part.X, np.ndarray) for part in parts):
        return np.concatenate([part.X for part in parts]), y
    return [x for part in parts for x in part.X], y
