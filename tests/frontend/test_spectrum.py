import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from deltaspeech.frontend.spectrum import Analysis, band_energies


@pytest.mark.parametrize(
    ("window", "size", "hop"),
    [(8, 8, 1), (13, 16, 40), (32, 32, 7), (200, 256, 80), (400, 512, 160), (1103, 2048, 441)],
)
@pytest.mark.parametrize("n_frames", [1, 7, 8, 9, 33])
def test_every_bin_equals_numpys_fft(window, size, hop, n_frames):
    rng = np.random.default_rng(0)
    samples = rng.uniform(-0.5, 1, window + (n_frames - 1) * hop).astype(np.float32)
    taper = rng.uniform(0.5, 1, window)
    frames = sliding_window_view(samples.astype(float), window)[::hop]
    frames = frames - frames.mean(axis=1, keepdims=True)
    emphasised = frames - 0.9 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(emphasised * taper, size)) ** 2

    result = band_energies(samples, Analysis.of(taper, hop, 0.9, np.eye(size // 2 + 1)), 1, 0)
    assert_allclose(result[:, :-1], power, atol=2e-6 * power.max())
    assert_allclose(result[:, -1], (frames**2).sum(axis=1), rtol=1e-5)
