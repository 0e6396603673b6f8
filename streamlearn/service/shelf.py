"""The list of bursts that can still be looked at, undone or relabelled."""

from collections.abc import Iterator
from typing import Any

from streamlearn.core.errors import InputError, check_whole
from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Label, plain_label
from streamlearn.sources.entries import Entry

MAX_BURSTS = 2000  # held ones, and as many others: a stream of labels never pushes a person's bursts out


class Shelf:
    """Bursts by id. Iterating gives the oldest first."""

    def __init__(self) -> None:
        self._held: dict[int, Burst] = {}
        self._others: dict[int, Burst] = {}

    def __iter__(self) -> Iterator[Burst]:
        return iter(sorted([*self._held.values(), *self._others.values()]))

    def get(self, id: int) -> Burst | None:
        return self._held.get(id) or self._others.get(id)

    def __getitem__(self, id: int) -> Burst:
        if burst := self.get(id):
            return burst
        raise InputError(f"there is no burst {id!r}: it was undone, or is too old to be kept")

    def labelled(self, label: Label) -> list[Burst]:
        return [burst for burst in self if burst.label == label]

    def put(self, burst: Burst) -> None:
        table = self._held if burst.held else self._others
        table[burst.id] = burst
        if len(table) > MAX_BURSTS:
            del table[next(iter(table))]

    def drop(self, id: int) -> None:
        self._held.pop(id, None)
        self._others.pop(id, None)

    def change(self, id: int, edit: int, **changes: Any) -> None:
        burst = self[id]
        self.put(burst._replace(edits=(*burst.edits, edit), **changes))

    def add_frame(self, entry: Entry, nbytes: int) -> None:
        """Count a learned frame towards its burst, unless that has already been dropped."""
        if entry.burst == entry.id:
            self.put(Burst(entry.id, entry.y, entry.camera, entry.time, 1, nbytes))
        elif burst := self.get(entry.burst or 0):
            self.put(burst._replace(frames=burst.frames + 1, nbytes=burst.nbytes + nbytes))

    def close(self, entry: Entry) -> None:
        """Apply the entry that ends a held burst. A test has no other entry."""
        if entry.burst == entry.id:
            burst = Burst(entry.id, entry.y, entry.camera, entry.time, entry.data["frames"], learned=False)
        else:
            burst = self[entry.burst or 0]
        self.drop(burst.id)
        self.put(burst._replace(held=True, correct=entry.data["correct"]))

    def set_state(self, stored: list[Any]) -> None:
        for id, label, camera, time, frames, nbytes, held, learned, correct, edits in stored:
            for count in (id, frames, *edits):
                check_whole("a number in a stored burst", count, high=2**60)
            if correct is not None:
                check_whole("a stored burst's right answers", correct, low=0, high=frames)
            flags = bool(held), bool(learned), correct, tuple(edits)
            self.put(Burst(id, plain_label(label), str(camera), float(time), frames, int(nbytes), *flags))
