"""A recogniser's front end: statics that do not depend on loudness or on the silence around."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import resample
from deltaspeech.frontend.clicks import without_clicks
from deltaspeech.frontend.mel import DB, check_settings, log_energies, padded, project, within_range
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.gaussian.outliers import without_wild
from deltaspeech.runtime.arrays import as_frames

_INAUDIBLE = 80 * DB  # below the peak: digital silence, which is dropped wherever it lies
_BACKGROUND = 6 * DB  # above the quietest stretch
_LOUD = 15 * DB  # below the peak: never background
_MARGIN = 0.2  # seconds of background kept at each end
_ACTIVE = 30 * DB  # below the peak


class Speech(NamedTuple):
    statics: np.ndarray  # (T, D)
    times: np.ndarray  # (T,) where each frame starts, in seconds
    active: np.ndarray  # (T,) whether it is loud enough to describe the speaker


@dataclass(frozen=True)
class FrontEnd:
    """A recogniser's way from its input to statics, whose column 0 is always the log energy.

    From audio, it uses `mel` at `sample_rate`. From features computed elsewhere, the rate is 0, and
    `columns` lists the statics among the `width` columns that it was trained on. If they are too
    many to model, `projection` is (len(columns) + 1, D): a matrix, and under it an offset.
    """

    mel: MelSettings
    sample_rate: int
    columns: tuple[int, ...] = ()
    width: int = 0
    projection: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.columns:
            return
        if self.mel.energy == "none":
            raise InputError(
                "mel.energy: a recogniser needs the level to tell speech from silence; "
                "choose raw, or c0 for cepstra"
            )
        check_settings(self.sample_rate, self.mel)

    @property
    def hop(self) -> float:
        """Seconds between frames."""
        if self.columns:
            return self.mel.hop_ms / 1000
        return self.mel.frame_samples(self.sample_rate)[1] / self.sample_rate

    @property
    def needs(self) -> str:
        """A description of the input that it takes, for error messages."""
        if self.columns:
            return f"features with {len(self.columns)} statics a frame"
        return f"audio at {self.sample_rate} Hz or more"

    def check_rate(self, rate: int) -> None:
        """Refuse audio at this rate, unless the model can take it."""
        if self.columns:
            raise InputError(
                f"the model was trained on features computed elsewhere: it needs {self.needs}, "
                "made in the same way, not audio"
            )
        if rate < self.sample_rate:
            raise InputError(
                f"the audio is at {rate} Hz, but the model needs {self.sample_rate} Hz or more"
            )

    def speech(self, samples: np.ndarray, rate: int) -> Speech:
        """Compute statics relative to the loudest frame, without clicks or silence at the ends."""
        self.check_rate(rate)
        mel, own_rate, samples = self.mel, self.sample_rate, without_clicks(samples, rate)
        sounding = samples != 0
        start, stop = int(sounding.argmax()), len(samples) - int(sounding[::-1].argmax())
        if (stop - start) / rate < 2 * mel.frame_samples(own_rate)[0] / own_rate:
            start, stop = 0, len(samples)
        samples = resample(samples[start:stop], rate, own_rate)
        energies = within_range(log_energies(padded(samples, own_rate, mel), own_rate, mel), mel)
        peak = energies[:, -1].max()
        energies[:, :-1] -= peak if mel.spectrum == "power" else peak / 2
        energies[:, -1] -= peak
        level, frames = energies[:, -1], project(energies, mel)
        if mel.style == "htk":
            frames = np.roll(frames, 1, axis=1)
        kept = np.flatnonzero(level > -_INAUDIBLE)
        kept = kept[_between_backgrounds(level[kept], round(_MARGIN / self.hop))]
        return Speech(frames[kept], start / rate + kept * self.hop, level[kept] > -_ACTIVE)

    def amplify(self, statics: np.ndarray, peak: float) -> np.ndarray:
        """Return (T, D) statics of audio with the gain at which column 0 has the maximum `peak`."""
        energies = np.ones((1, self.mel.n_filters + 1), np.float32)
        energies[:, :-1] = 1 if self.mel.spectrum == "power" else 1 / 2
        direction = np.roll(project(energies, self.mel)[0], self.mel.style == "htk")
        return statics + direction * (peak - statics[:, 0].max()) / direction[0]

    def given(self, features: ArrayLike, name: str = "features") -> Speech:
        """Take features computed elsewhere. Their units are unknown, so every frame is kept."""
        if not self.columns:
            raise InputError(f"{name}: holds features, but the model needs {self.needs}")
        whole = np.shape(as_frames(features, name))[1] == self.width
        frames = as_frames(features, name, self.width if whole else len(self.columns))
        statics = without_wild(frames[:, self.columns], name)
        if self.projection is not None:
            statics = statics @ self.projection[:-1] + self.projection[-1]
        statics = np.ascontiguousarray(statics, np.float32)
        return Speech(statics, np.arange(len(frames)) * self.hop, np.ones(len(frames), bool))


def _between_backgrounds(level: np.ndarray, margin: int) -> slice:
    """Return the frames from the first above the background to the last, with a margin."""
    if len(level) <= max(2 * margin, 8):
        return slice(None)
    smooth = np.convolve(level, np.full(5, 0.2), "valid")
    quiet = np.partition(smooth, margin // 2)[margin // 2]
    above = smooth > min(quiet + _BACKGROUND, -_LOUD)
    return slice(
        max(above.argmax() + 2 - margin, 0), len(level) - above[::-1].argmax() - 2 + margin
    )
