import numpy as np
import pytest

from deltaspeech.errors import InputError
from deltaspeech.runtime.shards import Shards, Threads, start_workers
from deltaspeech.runtime.shelf import Shelf

PARTS = list(np.random.default_rng(0).lognormal(0, 20, (30, 4)))


def moments(part, power):
    return len(part), part**power


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_sums_are_the_same_to_the_bit_for_any_number_of_threads(jobs):
    count, total = Shards.of(PARTS, Threads(jobs)).sum(moments, 2)
    assert count == 120
    np.testing.assert_array_equal(total, sum(part**2 for part in PARTS))


def test_derived_shards_are_kept_on_disk_until_they_are_dropped(tmp_path):
    derived = Shards.of(PARTS, Threads(1, Shelf(tmp_path, 0))).derive(np.multiply, 2)
    assert len(list(tmp_path.iterdir())) == len(PARTS)
    np.testing.assert_array_equal(list(derived.map(np.divide, 2)), PARTS)
    del derived
    assert not list(tmp_path.iterdir())


def test_shards_stay_in_memory_while_there_is_room_and_give_it_back(tmp_path):
    parts = [np.full(1000, n, np.float64) for n in range(10)]
    source = Shards.of(parts, Threads(1, Shelf(tmp_path, 4 * 8500)))
    for _ in range(2):
        derived = source.derive(np.negative)
        assert len(list(tmp_path.iterdir())) == 6
        np.testing.assert_array_equal(list(derived.map(np.negative)), parts)
        del derived


def test_an_error_in_a_worker_reaches_the_caller():
    with start_workers(2) as workers, pytest.raises(ZeroDivisionError):
        Shards.of([1, 2, 3], workers).sum(divmod, 0)


def test_zero_jobs_are_refused():
    with pytest.raises(InputError, match="jobs must be at least 1"):
        Shards.of(PARTS, Threads(0)).sum(len)
