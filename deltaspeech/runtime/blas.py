"""Running the BLAS on one thread, since its order of summation depends on its thread count."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_user_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Give the BLAS and OpenMP one thread, until the last of any concurrent callers leaves.

    This is cheap enough to enter for each chunk of live audio.
    """
    global _user_count
    with _lock:
        limit = _find_libraries(len(sys.modules)).limit(limits=1)
        if not _user_count:  # Only the first caller knows the counts to restore.
            _limits.enter_context(limit)
        _user_count += 1
    try:
        yield
    finally:
        with _lock:
            _user_count -= 1
            if not _user_count:
                _limits.close()


@lru_cache(maxsize=1)
def _find_libraries(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries. `module_count` changes with any import, which may load another."""
    return ThreadpoolController()
