"""How kernels are compiled: by numba, cached on disk, and free of the interpreter lock."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from deltaspeech.runtime.sources import source_digest

_njit: Any = numba.njit

# Sums may be reordered and fused. Infinities stay meaningful: -inf is the score of no path.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code in numba's cache.

    numba names cache files after the function, and checks only the function's own source file. So
    the name is extended with a digest of every module that this one imports, and with one of the
    signature. Each file then holds one thing only, and concurrent runs cannot mix up an index.
    """
    dispatcher = _njit(**_OPTIONS)(function)
    compile_signature, name = dispatcher.compile, function.__name__

    def compile_cached(signature: Any) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        variant = hashlib.sha256(ascii([signature, cells, get_host_cpu_name()]).encode())
        current = f"{name}__{source_digest(function.__module__)[:12]}"
        with global_compiler_lock, _sparing_the_compiler(dispatcher):
            function.__qualname__ = f"{current}_{variant.hexdigest()[:12]}"
            try:
                dispatcher.enable_caching()
            except RuntimeError:  # No folder is writable.
                return compile_signature(signature)
            try:
                return compile_signature(signature)
            except OSError, EOFError, UnpicklingError:
                # A file was damaged, or the disk is full and the code is compiled but not saved.
                _discard(dispatcher, lambda file: function.__qualname__ in file)
                return compile_signature(signature)
            finally:
                if dispatcher.stats.cache_misses:
                    _discard(dispatcher, lambda file: current not in file)

    dispatcher.compile = compile_cached
    return dispatcher


@contextmanager
def _sparing_the_compiler(dispatcher: Any) -> Iterator[None]:
    """Let numba set up its compiler only once a kernel turns out not to be in the cache.

    It would do so before it looks, which takes a third of a short command's time. Cached code
    needs only the runtime that allocates arrays.
    """
    context = dispatcher.targetctx

    def refresh() -> None:
        if dispatcher.stats.cache_misses:
            vars(context).pop("refresh", None)
            context.refresh()
        else:
            rtsys.initialize(context)

    context.refresh = refresh
    try:
        yield
    finally:
        vars(context).pop("refresh", None)


def _discard(dispatcher: Any, is_unwanted: Callable[[str], bool]) -> None:
    """Remove some of a kernel's cache files."""
    module = dispatcher.__module__.rpartition(".")[2]
    with suppress(OSError):
        for path in Path(dispatcher.stats.cache_path).glob(f"{module}.{dispatcher.__name__}__*"):
            if is_unwanted(path.name):
                path.unlink()


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function that only kernels call, into each of its callers."""
    return _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a larger function that only kernels call."""
    return _njit(no_cpython_wrapper=True, **_OPTIONS)(function)
