from contextlib import ExitStack

import numpy  # noqa: F401 (loads the BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from deltaspeech.runtime import blas
from deltaspeech.runtime.blas import limit_blas_threads


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limit_lasts_until_last_overlapping_caller_exits(monkeypatch):
    # A session fixture may be a caller too.
    monkeypatch.setattr(blas, "_user_count", 0)
    monkeypatch.setattr(blas, "_limits", ExitStack())
    first, second = limit_blas_threads(), limit_blas_threads()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == {2}
