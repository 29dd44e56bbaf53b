"""librosa, without the 20 seconds that it otherwise spends compiling itself after an install.

Importing it compiles a score of array functions, such as peak pickers, that inversion never calls.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from inspect import getmembers, getmodule
from threading import Lock
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numba
from numba.extending import is_jitted

_patching = Lock()


@contextmanager
def lazy_librosa() -> Iterator[ModuleType]:
    """Yield librosa. Its results are the same, and it is as fast as ever after the block.

    Within the block, the inverse STFT's loops over frames run in Python. A frame is one numpy call
    in each, so compiling them would pay only after minutes of sound.
    """
    import librosa

    with _patching, ExitStack() as stack:
        deferred = _on_first_call(numba.vectorize), _on_first_call(numba.guvectorize)
        with patch.multiple(numba, vectorize=deferred[0], guvectorize=deferred[1]):
            # librosa imports each of its modules when a name in it is first asked for.
            used = librosa.util.nnls, librosa.istft, librosa.filters.window_sumsquare
        for module in map(getmodule, used):
            for name, loop in getmembers(module, is_jitted):
                stack.enter_context(patch.object(module, name, loop.py_func))
        yield librosa


def _on_first_call(decorator: Callable[..., Any]) -> Callable[..., Any]:
    """Return a numba decorator that compiles librosa's functions when they are first called."""

    def with_options(*signatures: Any, **options: Any) -> Callable[..., Any]:
        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            compiled = cache(lambda: decorator(*signatures, **options)(function))
            if not function.__module__.startswith("librosa."):
                return compiled()
            return wraps(function)(lambda *arrays, **named: compiled()(*arrays, **named))

        return decorate

    return with_options
