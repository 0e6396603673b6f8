"""What a label is: a string, an integer or a boolean, Python's or numpy's."""

from typing import Any

import numpy as np

from streamlearn.core.errors import InputError, LimitError
from streamlearn.core.limits import MAX_LABEL_CHARACTERS

Label = Any
LABEL_TYPES = (str, int, np.integer, np.bool_)


def check_label(y: object) -> None:
    if y is None:
        raise InputError("the label is missing: a frame can only be learned with its label")
    if not isinstance(y, LABEL_TYPES):
        raise InputError(f"a label is a string, an integer or a boolean, not {type(y).__name__} {y!r:.40}")
    if not isinstance(y, str):
        if not -(2**63) <= int(y) < 2**63:
            raise LimitError("an integer label must fit in 64 bits")
    elif not y:
        raise InputError("the label is empty")
    elif len(y) > MAX_LABEL_CHARACTERS:
        raise LimitError(f"a label has {len(y):,} characters; the limit is {MAX_LABEL_CHARACTERS}")


def plain_label(y: object) -> str | int | bool:
    """A valid label as the built-in type that JSON and msgpack can hold."""
    check_label(y)
    return y.item() if isinstance(y, np.generic) else y  # type: ignore[return-value]
