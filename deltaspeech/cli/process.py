"""What only a program may change, never a library: signals, the environment, the collector."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deltaspeech.cli.memory import reuse_freed_memory


class Interrupted(BaseException):
    """The command was stopped by Ctrl-C or SIGTERM."""


@contextmanager
def as_program() -> Iterator[None]:
    """Set up the process for one command, in which a signal to stop raises `Interrupted`."""
    received: list[int] = []

    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the cleaning up.
        raise Interrupted

    def unraisable(event: Any) -> None:
        """A signal that lands in a finaliser or a callback from C is dropped: raise it again."""
        if not isinstance(event.exc_value, Interrupted):
            return sys.__unraisablehook__(event)
        if hasattr(signal, "setitimer"):
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.02)

    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is for a script's background job.
            signal.signal(number, interrupt)
    sys.unraisablehook = unraisable
    # Shards keep the cores busy. A BLAS's own threads would only spin beside them.
    for name in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ.setdefault(name, "1")
    reuse_freed_memory()
    gc.set_threshold(200_000)  # Importing makes many objects and little garbage.
    try:
        yield
    except BaseException:
        if received:  # Compiled code turns it into other exceptions.
            raise Interrupted from None
        raise
    finally:
        gc.freeze()  # Or every object is visited once more on the way out.
