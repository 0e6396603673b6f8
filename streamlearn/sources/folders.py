"""Folders of pictures or depth frames, whose subfolders are labels, and the TUM RGB-D layout."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamlearn.core.errors import FormatError, InputError, check_choice
from streamlearn.core.threads import share
from streamlearn.frames import Label, Sample
from streamlearn.sources.images import IMAGE_NAME, read_frame
from streamlearn.sources.indexed import BLOCK_BYTES, Indexed, digest, file_digest

TUM_UNITS = {"depth": 5000.0, "rgb": None}
_THREAD_BYTES = 6000  # a smaller file is mostly header, which is parsed under the GIL
_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
_TUM_LINE = re.compile(
    r"""["']?(\d+(?:\.\d*)?(?:[eE]\+?\d+)?)["']?[\s,;]+["']?([^,;\t]+?\.\w+)["']?[\s,;]*"""
)
_log = logging.getLogger("streamlearn")


class File(NamedTuple):
    """A frame's path inside the source's folder, and what is known about it."""

    name: str
    label: Label = None
    units_per_metre: float | None = None
    time: float | None = None


class FileSource(Indexed):
    """One frame from each file, decoded when it is asked for."""

    def __init__(self, root: Path, files: list[File]) -> None:
        self.root, self._files = root.absolute(), files
        self.labels = [file.label for file in files]
        self.names = [file.name for file in files]
        if all(file.time is not None for file in files):
            self.times = np.array([file.time for file in files])

    @cached_property
    def stream_id(self) -> str:
        def content(file: File) -> str | None:
            try:
                return file_digest(self.root / file.name)
            except OSError:
                return None

        return digest([(content(file), file.label, file.units_per_metre) for file in self._files])

    @cached_property
    def _sizes(self) -> list[int]:
        paths = (f"{self.root}/{file.name}" for file in self._files)
        return [os.stat(path).st_size if os.access(path, os.R_OK) else 0 for path in paths]  # noqa: PTH116

    @cached_property
    def _largest_block(self) -> int:  # type: ignore[override]
        """A few large photos among small ones must not make a block of gigabytes."""
        return max(1, min(64, BLOCK_BYTES // max([1, *self._sizes])))

    def load(self, position: int) -> Sample:
        file = self._files[position]
        return read_frame(self.root / file.name, file.units_per_metre)

    def _attempts(self, positions: list[int]) -> dict[int, Sample | InputError]:
        """Decoders release the GIL, so files that are more pixels than header are read on all cores."""
        attempts = super()._attempts
        if sum(self._sizes[position] for position in positions) < _THREAD_BYTES * len(positions):
            return attempts(positions)
        found: dict[int, Sample | InputError] = {}
        share(lambda a, b: found.update(attempts(positions[a:b])), len(positions), 1)
        return found


def open_folder(
    root: Path, units_per_metre: float | None = None, topic: str | None = None, pattern: str | None = None
) -> FileSource:
    """The frames under `root` in natural order. `topic` chooses a TUM list, and `pattern` filters names."""
    files = [
        file
        for file in _walk(root, "", None, units_per_metre, topic, frozenset())
        if pattern is None or fnmatch(file.name.rpartition("/")[2].lower(), pattern.lower())
    ]
    labelled = [file for file in files if file.label is not None]
    if labelled and len(labelled) < len(files):
        _log.warning(
            "left out %d images that lie beside the class folders of %s", len(files) - len(labelled), root
        )
    if not files:
        raise InputError(f"{root} holds no images" + (f" named {pattern}" if pattern else ""))
    return FileSource(root, labelled or files).check_readable()


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Order names as people do: 2 before 10, in any letter case, and 1.25 before 1.5 in a time stamp."""
    parts = re.split(r"(\d{9,}\.\d+|\d+)", unicodedata.normalize("NFC", name).casefold())
    numbers = ((int(whole), fraction) for whole, _, fraction in (part.partition(".") for part in parts[1::2]))
    return [next(numbers) if index % 2 else part for index, part in enumerate(parts)], name


def _walk(
    folder: Path, prefix: str, label: Label, unit: float | None, topic: str | None, above: frozenset[Path]
) -> Iterator[File]:
    if (real := folder.resolve()) in above:  # a link back up the tree
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(_HIDDEN)]
    entries.sort(key=lambda entry: natural_key(entry.name))
    names = {entry.name.lower(): entry.name for entry in entries}
    has_folders = any(entry.is_dir() for entry in entries)
    if has_folders and (lists := [kind for kind in TUM_UNITS if f"{kind}.txt" in names]):
        kind = topic or lists[0]
        check_choice(f"the topic of {folder}", kind, lists)
        for time, name in _tum_list(folder / names[f"{kind}.txt"]):
            yield File(prefix + name, label, unit or TUM_UNITS[kind], time)
        return
    for entry in entries:
        if entry.is_dir():
            inner = label or unicodedata.normalize(
                "NFC", os.fsencode(entry.name).decode(errors="backslashreplace")
            )
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", inner, unit, topic, above | {real})
        elif IMAGE_NAME.fullmatch(entry.name) and (entry.is_file() or not Path(entry).exists()):
            yield File(prefix + entry.name, label, unit)


def _tum_list(path: Path) -> Iterator[tuple[float, str]]:
    """The time and the file on each line of depth.txt or rgb.txt. Comments start with #."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise FormatError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    begun = False  # titles may stand above the first frame
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := _TUM_LINE.fullmatch(line):
            begun = True
            yield float(match[1]), match[2].replace("\\", "/")
        elif line.strip(",;")[:1] not in "#" and (begun or IMAGE_NAME.match(line)):
            raise FormatError(
                f"{path}, line {number}: expected a time and a file name, or a # comment, not {line!r:.80}"
            )
