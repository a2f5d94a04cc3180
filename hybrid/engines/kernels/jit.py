"""Compile kernels once and keep them in the user's cache."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target

from hybrid.storage.cache import cache_dir

# Kernels allocate nothing, so reference counting (_nrt) would only cost time.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_FULL: set[Path] = set()  # folders that could not be written
_COMPILING = threading.RLock()  # numba's cache folder is one setting for all threads


@cache
def _kernel_folder() -> Path | None:
    # numba notices a change only in a kernel's own file, so the folder is named after all of them.
    here = Path(__file__).parent
    paths = sorted(here.glob("*.py"))
    sources = b"".join(path.read_bytes() for path in paths)
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_dir() / "kernels")
    # numba writes its index with no lock, so unlike processors on a shared home must not share one.
    processor = repr(cpu_target.target_context.codegen().magic_tuple()).encode()
    folder = root / "-".join(hashlib.sha256(part).hexdigest()[:16] for part in (sources, processor))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def compiled(function: Callable[..., Any]) -> Any:
    """Mark a kernel, or a function that kernels call. Nothing is compiled until a tape needs it."""
    return numba.jit(nopython=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


def cached_entry(function: Callable[..., None], name: str) -> Any:
    """A C function of one pointer. With no cache that works, each process compiles it."""
    folder = _kernel_folder()
    with _COMPILING:
        # Each gets an index of its own, so two processes that write one at once write the same.
        function.__qualname__ = name
        if folder and folder not in _FULL:
            try:
                return _entry(function, folder)
            except (OSError, RuntimeError):  # numba raises the second if it can't make its folder
                _FULL.add(folder)
            except Exception:  # a damaged pickle can raise anything
                with suppress(OSError):
                    for damaged in folder.rglob(f"*{name}-*"):
                        damaged.unlink()
        return _entry(function, None)


def _entry(function: Callable[..., None], folder: Path | None) -> Any:
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
    try:
        signature = numba.void(numba.types.CPointer(numba.int64))
        return numba.cfunc(signature, cache=bool(folder), **_OPTIONS)(function)
    finally:
        config.CACHE_DIR = previous
