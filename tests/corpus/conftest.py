import numpy as np
import pytest
import soundfile


@pytest.fixture
def lay(tmp_path):
    """Write files under a fresh folder. A number stands for that many seconds of 8 kHz audio."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int | float):
                soundfile.write(path, np.zeros(round(8000 * content)), 8000)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.fixture
def write_stereo():
    """Write 4 s of stereo noise floor, with a burst in each (start, end, gain) of each channel."""

    def write(path, *channel_bursts):
        rng = np.random.default_rng(0)
        samples = rng.normal(0, 1e-4, (32000, 2))
        for channel, bursts in enumerate(channel_bursts):
            for start, end, gain in bursts:
                burst = samples[round(8000 * start) : round(8000 * end), channel]
                burst += rng.normal(0, 0.1 * gain, len(burst))
        soundfile.write(path, samples, 8000)

    return write
