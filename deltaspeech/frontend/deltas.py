"""Each toolkit's deltas."""

import math
from functools import lru_cache

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import MAX_SPAN, Windows


@lru_cache(maxsize=32)
def preset_windows(style: str, order: int = 2, width: int | None = None) -> Windows:
    """Return delta windows up to `order`, over `width` frames each side: 2, or 4 for librosa."""
    if style != "librosa":
        return {"kaldi": Windows.kaldi, "htk": Windows.htk}[style](
            order, 2 if width is None else width
        )
    width = 4 if width is None else width
    if not 0 <= order <= 2 * width or not 0 < 2 * width < MAX_SPAN:
        raise InputError(
            f"deltas of order {order} and width {width}: the width must be from 1 to "
            f"{MAX_SPAN // 2}, and the order from 0 to twice the width"
        )
    # Savitzky-Golay: the k-th derivative of the polynomial of degree k that fits best.
    lags = np.arange(-width, width + 1.0)
    fits = (np.linalg.pinv(np.vander(lags, k + 1))[0] for k in range(1, order + 1))
    return Windows([[1.0], *(math.factorial(k) * fit for k, fit in enumerate(fits, 1))], "hold")
