"""Finding upper bands that a codec or a lower sample rate has left empty."""

import numpy as np

from deltaspeech.frontend.banks import filter_bank
from deltaspeech.frontend.mel import DB, project
from deltaspeech.frontend.settings import MelSettings

_MIN_DEFICIT = 20 * DB
_FFT_SIZE = 1 << 14


def find_cutoff_hz(deficit: np.ndarray, mel: MelSettings, rate: int) -> float | None:
    """Return the frequency from which some audio has 20 dB less than a reference, if there is one.

    `deficit` is (D,): the reference's mean statics less the audio's, with the level in column 0.
    Each band's deficit is measured against the median of the lower half of the bands.
    """
    to_statics = project(np.eye(mel.n_filters, mel.n_filters + 1, dtype=np.float32), mel)
    to_statics = np.roll(to_statics, mel.style == "htk", axis=1)
    bands = deficit[1:] @ np.linalg.pinv(to_statics[:, 1:]) * (1 if mel.spectrum == "power" else 2)
    middle = (len(bands) + 1) // 2
    is_empty = bands[middle:] - np.median(bands[:middle]) > _MIN_DEFICIT
    if not is_empty.any():
        return None
    weights = filter_bank(mel, rate, _FFT_SIZE)[middle + is_empty.argmax()]
    return float(np.flatnonzero(weights)[0] * rate / _FFT_SIZE)
