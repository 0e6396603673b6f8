"""A recording or a journal as a source: its frames, with the labels that they were finally given.

These events change the frames before them. Any other kind of entry is passed over.

    label    a late label, for the latest frame with the event's camera, number and data["stream"]
    undo     the frames named are left out
    relabel  the frames named get data["label"]
    rename   the class data["old"] becomes data["new"]
    remove   the class data["label"] is left out

An event names frames by data["entries"], a list of ids, or by data["burst"].
"""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from streamlearn.core.archive import StrPath
from streamlearn.core.errors import FormatError, InputError, check_choice
from streamlearn.frames import Block, Label, Sample, plain_label
from streamlearn.sources.entries import FRAME, Entry, count_frames, from_row
from streamlearn.sources.indexed import Indexed, digest
from streamlearn.sources.recording import Recording


class RecordedSource(Indexed):
    """The frames that a recording holds when it is opened, or those of one camera.

    `ids`, `times`, `names` (the cameras) and `bursts` describe each position.
    """

    _largest_block = 256

    def __init__(self, path: StrPath, camera: str | None = None) -> None:
        self.recording = Recording(path)
        try:
            frames, self._checksums = self._scan()
            if camera is not None:
                check_choice("the camera", camera, dict.fromkeys(entry.camera for entry in frames))
        except BaseException:
            self.close()
            raise
        frames = [entry for entry in frames if camera in (None, entry.camera)]
        self.ids, self.labels = [entry.id for entry in frames], [entry.y for entry in frames]
        self.names, self.bursts = [entry.camera for entry in frames], [entry.burst for entry in frames]
        self.times = np.array([entry.time for entry in frames])
        layouts = (self._checksums[id][0] for id in self.ids if id in self._checksums)
        self.pairs = count_frames(next(layouts, None)) == 2

    def _scan(self) -> tuple[list[Entry], dict[int, Any]]:
        history, checksums = History(), {}
        for row in self.recording.rows(pixels=False):
            try:
                entry = from_row(row)
            except FormatError as error:
                if row[1] != FRAME and not count_frames(row[8]):  # a lost event could have changed any label
                    raise FormatError(f"{self.recording.path}: {error}") from None
                entry = Entry(row[0], FRAME, 0.0, "", None, None, None, {}, None)  # `load` will report it
            else:
                checksums[entry.id] = row[8:10]
            try:
                history.apply(entry)
            except (InputError, KeyError, TypeError) as error:
                raise FormatError(
                    f"{self.recording.path}: entry {entry.id} is malformed ({error!r})"
                ) from None
        return list(history.frames.values()), checksums

    @cached_property
    def stream_id(self) -> str:
        return digest("recording", [self._checksums.get(id) for id in self.ids], self.labels)

    def load(self, position: int) -> Sample:
        outcome = self._outcome(position, self.recording.rows_of([self.ids[position]]))
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def _take(self, positions: np.ndarray) -> Block:
        wanted = positions.tolist()
        try:
            rows = self.recording.rows_of([self.ids[position] for position in wanted])
        except FormatError:  # a damaged page: find out which frames it costs
            return super()._take(positions)
        return self._block((position, self._outcome(position, rows)) for position in wanted)

    def _outcome(self, position: int, rows: dict[int, tuple[Any, ...]]) -> Sample | InputError:
        id, path = self.ids[position], self.recording.path
        if id not in rows:
            return InputError(f"{path}: entry {id} is no longer there")
        try:
            x = from_row(rows[id]).x
        except InputError as error:
            return type(error)(f"{path}: {error}")
        if x is None or isinstance(x, tuple) != self.pairs:
            return InputError(
                f"{path}: entry {id} is not a {'pair' if self.pairs else 'single frame'} like the first"
            )
        return x

    def close(self) -> None:
        self.recording.close()


class History:
    """The frames that stand, by id and with their present labels, as entries are applied in order."""

    def __init__(self) -> None:
        self.frames: dict[int, Entry] = {}
        self._by_number: dict[tuple[Any, ...], int] = {}
        self._by_burst: dict[int | None, list[int]] = defaultdict(list)
        self._by_label: dict[Label, set[int]] = defaultdict(set)

    def apply(self, entry: Entry) -> None:
        data, key = entry.data, (entry.camera, entry.number, entry.data.get("stream"))
        match entry.kind:
            case "frame":
                self.frames[entry.id] = entry
                self._by_number[key] = entry.id
                self._by_burst[entry.burst].append(entry.id)
                self._by_label[entry.y].add(entry.id)
            case "label" if key in self._by_number:
                self._change([self._by_number[key]], plain_label(entry.y))
            case "undo":
                self._change(self._named(data), None)
            case "relabel":
                self._change(self._named(data), plain_label(data["label"]))
            case "rename":
                self._change(list(self._by_label[data["old"]]), plain_label(data["new"]))
            case "remove":
                self._change(list(self._by_label[data["label"]]), None)

    def _named(self, data: dict[str, Any]) -> list[int]:
        return data["entries"] if "entries" in data else self._by_burst[data["burst"]]

    def _change(self, ids: list[int], label: Label) -> None:
        """Give the frames a label, or with None, leave them out."""
        for id in filter(self.frames.__contains__, ids):
            self._by_label[self.frames[id].y].remove(id)
            if label is None:
                del self.frames[id]
            else:
                self.frames[id] = self.frames[id]._replace(y=label)
                self._by_label[label].add(id)
