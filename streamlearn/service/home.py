"""Where live teaching is kept when no checkpoint is named."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from streamlearn.core import archive
from streamlearn.service.checkpoint import InUseError, claim
from streamlearn.service.engine import Engine


def default_path(model: str, sources: Sequence[str], arguments: dict[str, Any]) -> Path:
    """A file in the user's data folder. The same command finds the same file again."""
    key = hashlib.sha256(json.dumps([sorted(sources), arguments], sort_keys=True).encode()).hexdigest()
    return user_data_path("streamlearn", appauthor=False) / f"{model}-{key[:8]}.npz"


def open_default(path: Path, model: Any = None, *, carry: Engine | None = None, **options: Any) -> Engine:
    """An engine at `path`, or if another learner has that, at the next number.

    What `carry`, an engine with no path, has learned so far goes into a file that is not yet taken.
    """
    for number in count(1):
        slot = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
        with suppress(InUseError):
            if carry is not None and carry.store.ledger.lossless:
                with claim(slot):
                    if slot.exists():
                        continue
                    archive.write(slot, carry.store.ledger.get_state())
            return Engine(slot, model, **options)
    raise AssertionError
