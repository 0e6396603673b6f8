"""A ledger that is kept on disk and shared between threads."""

import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streamlearn.core import archive
from streamlearn.core.archive import StrPath
from streamlearn.core.errors import InputError, check_positive, check_whole
from streamlearn.service.checkpoint import Saver, claim
from streamlearn.service.journal import Journal
from streamlearn.service.ledger import Ledger
from streamlearn.service.recovery import Wanted, recover
from streamlearn.sources.entries import Entry


class Store:
    """The files and locks under an `Engine`. With no path it has no files, and only lossless streams."""

    def __init__(self, path: StrPath | None, wanted: Wanted, every: float, journal_bytes: int) -> None:
        check_positive("checkpoint_every", every)
        check_whole("journal_bytes", journal_bytes, low=2**20)
        self.path = None if path is None else Path(path).expanduser().resolve()
        self.lock, self._saving = threading.RLock(), threading.RLock()
        self.saved_at: float | None = None  # `time.time()` of this run's last checkpoint
        self._journal_bytes = journal_bytes
        self._journal: Journal | None = None
        self._saver: Saver | None = None
        self._torn = False  # a change was cut off half way, so only the files can be trusted
        # How many changes were made and saved: all of them, and those that are worth a periodic checkpoint.
        self._changes = self._saved_changes = self._lessons = self._saved_lessons = 0
        with ExitStack() as stack:
            if self.path is None:
                self.ledger = Ledger(wanted.new())
            else:
                stack.callback(claim(self.path).release)
                self.ledger, self._journal, behind = recover(self.path, wanted)
                stack.callback(self._journal.close)
                self._changes = self._lessons = int(behind)
                self._saver = Saver(self._save_lessons, every)
                stack.callback(self._saver.stop)
            self._release = weakref.finalize(self, stack.pop_all().close)

    @property
    def journal(self) -> Journal:
        if self._journal is None:
            raise InputError("this engine has no path, so it cannot keep what it is taught")
        return self._journal

    @property
    def save_error(self) -> str | None:
        return self._saver.error if self._saver else None

    @contextmanager
    def changing(self, lesson: bool = True) -> Iterator[Ledger]:
        """Hold the lock while the ledger changes. What is no `lesson` moves only counters."""
        with self.lock:
            if self._torn or not self._release.alive:
                cause = "was interrupted in the middle of a change" if self._torn else "is closed"
                raise InputError(f"this engine {cause}: open it again, and it will have all that was taught")
            try:
                yield self.ledger
            except (InputError, OSError):  # both come before any change
                raise
            except BaseException:
                self._torn = True
                raise
            self._changes += 1
            self._lessons += lesson

    def entry(self, kind: str, **fields: Any) -> Entry:
        """An entry for `write`, with the next number."""
        blank = Entry(self.journal.last_id + 1, kind, time.time(), "", None, None, None, {}, None)
        return blank._replace(**fields)

    def write(self, entries: Sequence[Entry]) -> None:
        """Put entries on the disk, before they are applied."""
        self.journal.add(entries)
        if self._saver and self.journal.size > self._journal_bytes:
            self._saver.hurry()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Sync all that is written in the block once, at its end. A failure leaves the ledger ahead."""
        with self.lock:
            try:
                with self.journal.batch():
                    yield
            except BaseException:
                self._torn = True
                raise

    def save(self) -> bool:
        """Write a checkpoint unless nothing has changed. Others wait only while the state is copied."""
        with self._saving:
            with self.lock:
                changes, lessons = self._changes, self._lessons
                if (
                    self.path is None
                    or changes == self._saved_changes
                    or self._torn
                    or not self._release.alive
                ):
                    return False
                bursts = list(self.ledger.bursts)
                cut, kept = self.journal.plan_pruning(bursts, self._journal_bytes)
                for burst in set(bursts) - set(kept) if cut else ():
                    self.ledger.bursts.drop(burst.id)
                state = self.ledger.get_state()
            archive.write(self.path, state)
            self._saved_changes, self._saved_lessons, self.saved_at = changes, lessons, time.time()
            if cut:
                self.journal.prune(cut, kept)
            return True

    @contextmanager
    def just_saved(self) -> Iterator[None]:
        """Save, and let no other thread change anything until the block ends."""
        with self._saving, self.lock:
            self.save()
            yield

    def _save_lessons(self) -> None:
        """A camera that is only watched must not wear out a memory card for the sake of its counters."""
        if self._lessons != self._saved_lessons:
            self.save()

    def close(self) -> None:
        try:
            self.save()
        finally:
            with self._saving, self.lock:
                self._release()
