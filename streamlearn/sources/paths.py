"""Which reader a file or folder needs. Files are told apart by their first bytes where they can be."""

import re
from pathlib import Path

from streamlearn.core.errors import InputError, blaming
from streamlearn.sources.arrays import ArraySource
from streamlearn.sources.folders import File, FileSource, open_folder
from streamlearn.sources.idx import GZIP, open_idx, plain_name
from streamlearn.sources.images import IMAGE_NAME, check_not_depth, map_npy
from streamlearn.sources.indexed import Indexed

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")
# FFmpeg would make a video of almost anything, a text file included.
_VIDEO_SUFFIX = re.compile(r"\.(3gp|avi|flv|h26[45]|m4v|mj?pe?g|mkv|mov|mp4|m?ts|ogv|webm|wmv|y4m)")


def open_path(path: Path, unit: float | None, topic: str | None, pattern: str | None) -> Indexed:
    if path.is_dir():
        inside = sorted(path.iterdir())
        if any(file.suffix.lower() in _BAG_SUFFIXES for file in inside) and path / "metadata.yaml" in inside:
            return _open_bag(path, unit, topic)
        if sets := [file for file in inside if "-ubyte" in file.name and plain_name(file).endswith("images")]:
            return open_idx(next((file for file in sets if "train" in file.name), sets[0]), unit)
        return open_folder(path, unit, topic, pattern)
    if pattern is not None:
        raise InputError(f"a pattern chooses among the files of a folder, and {path} is not one")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    with path.open("rb") as file:
        start = file.read(16)
    suffix = path.suffix.lower()
    if not start:
        raise InputError(f"{path} is empty")
    if suffix in _BAG_SUFFIXES:
        if suffix != path.suffix:
            raise InputError(f"{path}: the bag reader needs the name to end in {suffix}, in lower case")
        return _open_bag(path, unit, topic)
    if start.startswith(b"SQLite format 3"):
        from streamlearn.sources.recorded import RecordedSource

        return RecordedSource(path, topic)
    if suffix == ".npy":
        return _open_npy(path, unit)
    if IMAGE_NAME.fullmatch(path.name):
        return FileSource(path.parent, [File(path.name, None, unit)]).check_readable()
    if start.startswith(GZIP) or "ubyte" in path.name.lower() or _is_idx(start):
        return open_idx(path, unit)
    if not _VIDEO_SUFFIX.fullmatch(suffix):
        raise InputError(f"{path} is not an image, a video, a bag, an IDX file or a recording")
    from streamlearn.sources.video import VideoFile

    return VideoFile(path, unit).check_readable()


def _is_idx(start: bytes) -> bool:
    """MP4 files open with two zero bytes as well, and go on with "ftyp"."""
    return start[:2] == b"\0\0" and start[2:3] >= b"\x08" and not start[4:8].isalpha()


def _open_bag(path: Path, unit: float | None, topic: str | None) -> Indexed:
    from streamlearn.sources.bags import Bag

    return Bag(path, topic, unit).check_readable()


def _open_npy(path: Path, unit: float | None) -> Indexed:
    """One frame, or a stack of them."""
    with blaming(path):
        array = map_npy(path)
        if array.ndim == 2 or array.shape[2:] in ((1,), (3,)):
            array = array[None]
        if unit is None and array.shape[-1:] != (3,):
            check_not_depth(array)
        return ArraySource(array, units_per_metre=unit)
