"""Numba compilation of the metrics' inner loops, on first use and cached on disk.

Kernels allocate nothing: callers pass every array. So they need none of Numba's reference counting,
which costs more than the computation in the innermost loops.
"""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, cast

import numpy as np

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Numba's approximate start-up time. A process that has interpreted for longer compiles instead.
_INTERPRETED_SECONDS = 0.4

_is_interpreted: ContextVar[bool] = ContextVar("is_interpreted", default=False)
_pending_helpers: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = Lock()


class Kernel[**Arguments, Result]:
    """A function that runs compiled, and releases the GIL."""

    interpreted_seconds = 0.0

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        self._dispatcher: Any = None

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not _is_interpreted.get():
            return self.call_compiled(*args, **kwargs)
        with np.errstate(over="ignore"):  # Hashes wrap around.
            result = self._function(*args, **kwargs)
        # Numba returns Python's numbers, where plain Python may end up with NumPy's.
        return cast(Result, result.item()) if isinstance(result, np.generic) else result

    def call_compiled(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Call the compiled function, even within `run_interpreted`."""
        if self._dispatcher is None:
            with _lock:
                self._dispatcher = self._dispatcher or _create_dispatcher(self._function)
        result: Result
        try:
            result = self._dispatcher(*args, **kwargs)
        except Exception:
            # Kernels raise no exceptions, so the disk cache is corrupt or read-only.
            with _lock:
                try:
                    self._dispatcher.recompile()
                    result = self._dispatcher(*args, **kwargs)
                except OSError:
                    self._dispatcher = _create_dispatcher(self._function, on_disk=False)
                    result = self._dispatcher(*args, **kwargs)
        return result


def inline_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Register `function` for inlining into kernels, with Numba's `options`."""
    _pending_helpers.append((function, options))
    return function


@contextmanager
def run_interpreted() -> Iterator[None]:
    """Interpret this thread's kernels, for a job that is shorter than Numba's start-up."""
    token = _is_interpreted.set(Kernel.interpreted_seconds < _INTERPRETED_SECONDS)
    start = time.perf_counter()
    try:
        yield
    finally:
        _is_interpreted.reset(token)
        Kernel.interpreted_seconds += time.perf_counter() - start


def _create_dispatcher(function: Callable[..., Any], *, on_disk: bool = True) -> Any:
    from numba import njit
    from numba.extending import register_jitable

    while _pending_helpers:
        helper, options = _pending_helpers.pop()
        register_jitable(forceinline=True, **_OPTIONS, **options)(helper)
    # Numba notices edits to a kernel's own file only, and names its cache after the function.
    function.__qualname__ = f"{function.__name__}_{_compute_source_checksum():08x}"
    with suppress(RuntimeError):  # No cache directory is writable.
        return njit(nogil=True, cache=on_disk, **_OPTIONS)(function)
    return njit(nogil=True, **_OPTIONS)(function)


@cache
def _compute_source_checksum() -> int:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(text for text in sources if b"metrics.compiled import" in text))
