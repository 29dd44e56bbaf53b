"""Turning one utterance into the bytes of its features, a block at a time."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import IO

import numpy as np

from deltaspeech import __version__
from deltaspeech.corpus.given_features import USUAL_HOP, count_statics, read_features_of
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.formats.htk import write_htk
from deltaspeech.formats.kaldi import write_matrix
from deltaspeech.formats.npy import write_npy
from deltaspeech.frontend.audio import resample
from deltaspeech.frontend.extract import mfcc, statics_blocks
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.stream import with_deltas
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.inputs import reading


@dataclass(frozen=True)
class Encoder:
    """Writes one utterance's features in a format. `rate` is None where no input is audio."""

    settings: MelSettings
    windows: Windows
    rate: int | None
    format: str

    def write(self, utterance: Utterance, file: IO[bytes]) -> None:
        statics, hop, kind = self._statics(utterance)
        blocks = with_deltas(statics, self.windows)
        if self.format != "htk":
            return (write_matrix if self.format == "ark" else write_npy)(file, blocks)
        if self.windows.filters[0] != (1.0,) or len(self.windows) > 4:
            return write_htk(file, blocks, hop, "USER")
        return write_htk(file, blocks, hop, "_".join([kind, *"DAT"[: len(self.windows) - 1]]))

    def record(self) -> dict:
        mel = asdict(self.settings) if self.rate else None
        windows = asdict(self.windows)
        return {
            "deltaspeech": __version__,
            "sample_rate": self.rate,
            "mel": mel,
            "windows": windows,
        }

    def _statics(self, utterance: Utterance) -> tuple[Iterable[np.ndarray], float, str]:
        """Return the blocks, the hop in seconds, and HTK's name for their kind."""
        mel, rate = self.settings, self.rate
        if not utterance.is_features:
            blocks = _audio_statics(utterance, rate, mel)
            level = {"raw": "_E", "c0": "_0", "none": ""}[mel.energy]
            # HTK's own kinds promise its column order.
            kind = mel.kind.upper() + level if mel.style == "htk" or not level else "USER"
            return blocks, mel.frame_samples(rate)[1] / rate if rate else USUAL_HOP, kind
        stored = read_features_of(utterance, mel.hop_ms / 1000)
        kind = "_".join(part for part in stored.kind.split("_") if part not in ("C", "K"))
        if len(self.windows) > 1 and (
            "_D" in kind or count_statics([stored]) < stored.values.shape[1]
        ):
            raise InputError(
                f"{utterance.source}: has deltas already; --deltas 0 converts it as it is"
            )
        return [stored.values], stored.hop or mel.hop_ms / 1000, kind or "USER"


def _audio_statics(
    utterance: Utterance, rate: int | None, mel: MelSettings
) -> Iterable[np.ndarray]:
    """Return the statics in blocks, or in one if a distortion needs the whole recording."""
    if not utterance.distortion:
        return statics_blocks(utterance.path, rate, mel, utterance.stretch)
    samples, own_rate = utterance.read()
    with reading(utterance.path, "an audio file"):
        return [mfcc(resample(samples, own_rate, rate or own_rate), rate or own_rate, mel)]
