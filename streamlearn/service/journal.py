"""The engine's journal: a recording of everything that cannot be asked for again, kept within a size."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from streamlearn.core.archive import State
from streamlearn.core.errors import FormatError, InputError, check_whole
from streamlearn.evaluation.bursts import Burst
from streamlearn.frames import Sample
from streamlearn.sources.entries import Entry
from streamlearn.sources.recording import Recording

MAX_JOURNAL_BYTES = 2**30
_DELETED_AT_ONCE = 256  # few enough that a label never waits long for its turn to be written


def journal_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.journal")


class Journal(Recording):
    """A recording whose metadata ties it to one checkpoint and says how much of its start is gone."""

    def begin(self, recipe: State | None) -> str:
        """Give an empty journal its identity. `recipe` says how to make its model, if that is new."""
        identity = uuid.uuid4().hex
        self.metadata = {"journal": identity, "recipe": recipe, "pruned": 0}
        return identity

    @property
    def identity(self) -> str | None:
        return self.metadata.get("journal")

    @property
    def pruned(self) -> int:
        """Entries up to this one may have been deleted."""
        pruned = self.metadata.get("pruned", 0)
        check_whole(f"the pruning mark of {self.path}", pruned, low=0)
        return pruned

    def add(self, entries: Iterable[Entry]) -> None:
        """Append entries, which are numbered on from `last_id`, with one sync."""
        with self.batch():
            for e in entries:
                self.append(
                    e.x,
                    e.y,
                    kind=e.kind,
                    time=e.time,
                    camera=e.camera,
                    number=e.number,
                    burst=e.burst,
                    data=e.data,
                )

    def tail(self, applied: int) -> Iterator[Entry]:
        """The entries after `applied`."""
        self._check_kept(applied)
        yield from self.entries(applied + 1)
        self._check_kept(applied)  # a running learner may have pruned them meanwhile

    def _check_kept(self, applied: int) -> None:
        if applied < self.pruned:
            raise FormatError(
                f"{self.path} no longer holds entries {applied + 1:,} to {self.pruned:,}, which its "
                "checkpoint lacks. Try again if a learner is running; if not, put the newest checkpoint back"
                " or move the journal away"
            )

    def frames(self, burst: Burst) -> list[Sample]:
        frames = [entry.x for entry in self.entries(burst=burst.id) if entry.x is not None]
        if len(frames) != burst.frames:
            raise InputError(f"the journal no longer holds the frames of burst {burst.id}")
        return frames

    def plan_pruning(self, bursts: Sequence[Burst], limit: int) -> tuple[int, list[Burst]]:
        """The last entry to delete, or 0, and the bursts that stay.

        The oldest entries go first. Held bursts are a person's work, and may keep half of the space.
        """
        if (size := self.size) <= limit:
            return 0, list(bursts)
        kept, spared = set(), 0
        for burst in reversed(bursts):
            if burst.held and spared + burst.nbytes <= limit // 2:
                kept.add(burst.id)
                spared += burst.nbytes
        surplus = min(1.0, (size - 0.75 * limit) / max(1, size - spared))
        cut = self.pruned + round((self.last_id - self.pruned) * surplus)
        return cut, [burst for burst in bursts if burst.id > cut or burst.id in kept]

    def prune(self, cut: int, bursts: Iterable[Burst]) -> None:
        """Delete entries up to `cut`, which a stored checkpoint must cover, but not those of `bursts`."""
        self.metadata = {**self.metadata, "pruned": cut}
        spared = [(cut + 1, cut + 1)]
        for burst in bursts:
            spared += [(burst.id, burst.id + burst.frames * burst.learned), *((id, id) for id in burst.edits)]
        start = 1
        for first, last in sorted(spared):
            stop = min(first, cut + 1)
            while row := next(self.rows(start, stop - 1, pixels=False), None):
                start = min(row[0] + _DELETED_AT_ONCE, stop)
                self.delete(range(row[0], start))
            start = max(start, last + 1)
