"""How kernels are compiled.

A kernel that Python calls states its signatures, so it is compiled (or read from the disk cache) when its
module is imported and never in mid-stream. No kernel may reorder floating-point sums: results are then the
same bits however a stream is cut into blocks. Loops that need vector sums spell them out with `simd`.
"""

import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

VECTOR_BYTES_VARIABLE = "STREAMLEARN_VECTOR_BYTES"  # lets the tests run the AVX-512 layout on any machine
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INNER: dict[str, Any] = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def reads(dtype: Any, ndim: int = 1) -> Any:
    """The type of a C-ordered array that a kernel only reads. Writable arrays match it too."""
    return numba.types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    """The type of a C-ordered array that a kernel overwrites."""
    return numba.types.Array(dtype, ndim, "C")


@cache
def _edition() -> str:
    """A checksum of all that a kernel may call. numba itself watches only the kernel's own file."""
    package = Path(__file__).parents[1]
    folders = ("core", "encoders", "frames", "learners", "readouts")
    sources = [path.read_bytes() for folder in folders for path in sorted((package / folder).glob("*.py"))]
    compiled = b"".join(source for source in sources if b"core.jit import" in source)  # this file too
    return f"{zlib.crc32(compiled + os.environ.get(VECTOR_BYTES_VARIABLE, '').encode()):08x}"


def kernel(*signatures: tuple[Any, ...], borrows: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function now, once for each tuple of argument types.

    One that only `borrows` arrays, as a `helper` does, counts no references and is far cheaper to call.
    """
    options = {**_OPTIONS, "_nrt": not borrows}

    def compile_now(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_edition()}"  # which names its cache file
        try:
            return numba.njit(list(signatures), cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache folder can be written
            return numba.njit(list(signatures), **options)(function)

    return compile_now


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It borrows its arrays: it can allocate or return none."""
    return numba.njit(**_INNER)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A small `helper` that always becomes part of its caller, so that its vectors stay in registers."""
    return numba.njit(forceinline=True, **_INNER)(function)
