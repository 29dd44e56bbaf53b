import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate1d
from scipy.signal import savgol_coeffs, savgol_filter

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged

SETS = {
    "kaldi": Windows.kaldi(),
    "htk": Windows.htk(),
    "hts": Windows.hts(),
    "backward": Windows.backward(3),
    "wide": Windows.htk(3, 3),
    "splice": Windows.splice(2),
    "lopsided cascade": Windows([[1], [0, -1, 1], [2, 1, 0]], "cascade"),
}
every_set = pytest.mark.parametrize("windows", SETS.values(), ids=SETS)


def noise(n_frames, columns=3):
    return np.random.default_rng(n_frames).standard_normal((n_frames, columns))


def filtered(windows, statics):
    blocks = []
    for taps in windows.filters:
        source = blocks[-1] if blocks and windows.edges == "cascade" else statics
        blocks.append(correlate1d(source, taps, axis=0, mode="nearest"))
    return np.hstack(blocks)


@every_set
def test_apply_equals_scipys_filtering_at_every_length(windows):
    for n_frames in [*range(1, 24), 136, 137, 300]:
        statics = noise(n_frames)
        assert_allclose(windows.apply(statics), filtered(windows, statics), atol=1e-12)


@every_set
def test_the_dense_matrix_is_the_same_operator(windows):
    statics = noise(12, 1)
    assert_allclose(
        windows.matrix(12) @ statics[:, 0], filtered(windows, statics).ravel(), atol=1e-12
    )


@every_set
def test_sequences_in_a_batch_do_not_see_each_other(windows):
    sequences = [noise(n) for n in (1, 40, 2, 9)]
    for result, statics in zip(windows.apply_each(Ragged.of(sequences)), sequences):
        assert_array_equal(result, windows.apply(statics))


@pytest.mark.parametrize(
    ("name", "start"), [("kaldi", [0.26, 0.21, 0.12, 0.04]), ("htk", [0.13, 0.15, 0.12, 0.04])]
)
def test_delta_deltas_of_a_ramp_start_as_in_the_toolkit(name, start):
    assert_allclose(SETS[name].apply(np.arange(10.0)[:, None])[:4, 2], start)


def test_held_edges_equal_savitzky_golay_derivatives():
    filters = [savgol_coeffs(9, order, deriv=order, use="dot") for order in (1, 2)]
    statics = noise(30)
    expected = [savgol_filter(statics, 9, order, deriv=order, axis=0) for order in (1, 2)]
    result = Windows([[1], *filters], "hold").apply(statics)
    assert_allclose(result, np.hstack([statics, *expected]), atol=1e-10)


@pytest.mark.parametrize("name", ["kaldi", "htk", "hts"])
def test_reversing_time_negates_deltas_and_keeps_delta_deltas(name):
    statics = noise(20, 1)
    backwards = SETS[name].apply(statics[::-1])[::-1]
    assert_allclose(backwards, SETS[name].apply(statics) * [1, -1, 1], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precision_is_kept(dtype):
    assert Windows.kaldi().apply(noise(5).astype(dtype)).dtype == dtype


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Windows([[1], [-1, 1]]), "odd number"),
        (lambda: Windows([[1], [0, 0, 0]]), "not all zero"),
        (lambda: Windows([[1]], "wrap"), "edges"),
        (lambda: Windows.kaldi(order=10**9), "span"),
        (lambda: Windows.kaldi().apply(np.zeros(5)), "shape"),
        (lambda: Windows.kaldi().apply([[0.0], [np.nan]]), "frame 1"),
    ],
)
def test_bad_filters_and_statics_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
