"""Who may write a checkpoint, and when."""

import errno
import glob
import logging
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

_log = logging.getLogger("streamlearn")


class InUseError(OSError):
    """Another learner has this checkpoint open."""


def claim(path: Path) -> BaseFileLock:
    """Become the only learner on a checkpoint. The system frees the claim however the process ends."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, f"{path} is a folder, and a checkpoint is a file")
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InUseError(f"another learner is using {path}: stop it, or choose another checkpoint") from None
    except OSError as error:
        raise OSError(error.errno, f"cannot keep a checkpoint in {path.parent}: {error.strerror}") from error
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.part"):  # cut off by a crash
        leftover.unlink()
    return lock


class Saver(threading.Thread):
    """Calls an object's method every so many seconds, or when hurried. It does not keep the object alive."""

    def __init__(self, save: Callable[[], object], seconds: float) -> None:
        super().__init__(name="streamlearn-checkpoint", daemon=True)
        self._save, self._seconds = weakref.WeakMethod(save), min(seconds, threading.TIMEOUT_MAX)
        self._hurried, self._stopped = threading.Event(), threading.Event()
        self.error: str | None = None  # why the last attempt failed
        self.start()

    def hurry(self) -> None:
        if self.error is None:
            self._hurried.set()

    def stop(self) -> None:
        self._stopped.set()
        self._hurried.set()

    def run(self) -> None:
        while True:
            self._hurried.wait(self._seconds)
            self._hurried.clear()
            if self._stopped.is_set() or not (save := self._save()):
                return
            try:
                save()
                self.error = None
            except Exception as error:  # whatever it was, the next attempt must still be made
                if str(error) != self.error:
                    _log.error("%s. The last good checkpoint is kept, and saving will be tried again", error)
                self.error = str(error)
            del save
