"""Mixing channels down to one, without letting them cancel."""

import numpy as np

_EXAMINED = 8192  # about this many samples of a block are enough to tell how channels correlate
# Turning channels over must multiply the mix's power by a factor: 3 is a correlation of -0.5
# between two equally loud channels. Few samples can correlate by chance, so they must show more.
_FEWEST, _ENOUGH = 32, 1000
_EARLY_GAIN, _GAIN = 50.0, 3.0


class Mixer:
    """The mean of one recording's channels, after turning over those of opposite polarity.

    Polarity is judged on all the blocks so far, the present one included.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._scatter = np.zeros((0, 0))  # (channels, channels)

    def mix(self, block: np.ndarray) -> np.ndarray:
        """Mix a block of shape (samples,) or (samples, channels) down to (samples,)."""
        if block.ndim == 1:
            return block
        if block.shape[1] == 1 or not len(block):
            return block[:, 0]
        self._observe(block)
        total = block[:, 0].copy()
        # Column by column: numpy's mean over a short last axis is ten times slower.
        for channel, opposed in zip(block.T[1:], self._opposed()[1:]):
            (np.subtract if opposed else np.add)(total, channel, out=total)
        total /= block.shape[1]
        return total

    def _observe(self, block: np.ndarray) -> None:
        if len(self._scatter) != block.shape[1]:
            self._seen, self._scatter = 0, np.zeros((block.shape[1], block.shape[1]))
        step = len(block) // _EXAMINED | 1
        rows = block[::step].T.astype(np.float64, order="C")
        rows -= rows.mean(1, keepdims=True)
        self._scatter += step * (rows @ rows.T)
        self._seen += len(block)

    def _opposed(self) -> np.ndarray:
        """Mark the channels that carry the dominant sound with the opposite sign to the first."""
        scatter = self._scatter
        if self._seen >= _FEWEST and scatter.min() < 0:
            signs = np.where(np.linalg.eigh(scatter)[1][:, -1] < 0, -1, 1)
            gain = _GAIN if self._seen >= _ENOUGH else _EARLY_GAIN
            if signs @ scatter @ signs > gain * scatter.sum():
                return signs != signs[0]
        return np.zeros(len(scatter), bool)
