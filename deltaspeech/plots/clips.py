"""Whole figures of one clip: its features, or a path through it."""

from __future__ import annotations  # `inspect.signature` would evaluate the lazy imports.

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.transforms import offset_copy

from deltaspeech.corpus.utterance import Utterance
from deltaspeech.frontend.audio import audio_info, read_audio, resample
from deltaspeech.plots.speech import (
    plot_alignment,
    plot_candidates,
    plot_features,
    plot_spectrogram,
    plot_trajectory,
)
from deltaspeech.plots.style import PAGE, check_picture, new_figure, save, styled
from deltaspeech.plots.wording import literal, shortened
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.outputs import guarding
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.options import SearchOptions

if TYPE_CHECKING:
    from deltaspeech.acoustic.hmm import HMM
    from deltaspeech.recognizer.recognizer import Recognizer
    from deltaspeech.recognizer.results import Explanation
    from deltaspeech.recognizer.segments import Segment

_FEATURE_SECONDS, _PATH_SECONDS = 30.0, 8.0  # the most that is drawn
_COEFFICIENTS = 3
_WIDER = 10
_LABEL_OFFSET = 24  # points from a panel to its label, which leaves room for ticks such as -100


class Sound(NamedTuple):
    samples: np.ndarray
    sample_rate: int
    start: float  # seconds into the utterance


def sound_of(utterance: Utterance, rate: int | None, low: float, high: float) -> Sound | None:
    """Read an utterance between two of its own times. Features have no sound."""
    if utterance.is_features:
        return None
    if utterance.distortion:  # The noise and its level depend on the whole utterance.
        samples, own = utterance.read()
        samples = samples[round(low * own) : round(high * own)]
    else:
        end = min(utterance.start + high, utterance.end or audio_info(utterance.path).seconds)
        samples, own = read_audio(utterance.path, utterance.start + low, end, utterance.channel)
    return Sound(resample(samples, own, rate or own), rate or own, low)


def with_means_of(hmm: HMM, explanation: Explanation) -> Explanation:
    """Put in an HMM's stepwise means, since a trajectory model's need not lie near the data."""
    statics, states = Ragged.of([explanation.statics]), Ragged.of([explanation.states])
    chosen = hmm.components(statics, np.zeros(1, np.int64), states).values
    return replace(explanation, means=hmm.mixtures.means[chosen])


def draw_path(
    figure: Figure | SubFigure, explanation: Explanation,
    tiers: Mapping[str, Sequence[Segment]], sound: Sound | None, span: tuple[float, float],
) -> None:  # fmt: skip
    """The alignments, the spectrogram and the first statics, over one stretch of time."""
    n = min(_COEFFICIENTS, explanation.statics.shape[1])
    heights = [0.3 * len(tiers)] + [1.3] * (sound is not None) + [1.0] * n
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    panels[0].set_xlim(span)
    plot_alignment(panels[0], tiers)
    if sound is not None:
        plot_spectrogram(panels[1], *sound)
    for coefficient, axes in enumerate(panels[-n:]):
        plot_trajectory(axes, explanation, coefficient)
    panels[-1].set(xlabel="seconds", xlim=span)
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    _stack(panels)


def draw_score(
    recognizer: Recognizer,
    audio: PathLike,
    out: PathLike,
    text: str | None = None,
    *,
    force: bool = False,
) -> Explanation:
    """Return `recognizer.explain(audio, text)`, and save a picture of it and of its rivals."""
    with guarding(audio, force=force):
        check_picture(out)
    best = recognizer.explain(audio, text)
    low, end = float(best.times[0]), best.times[-1] + recognizer.first_pass.front_end.hop
    span = low, min(end, low + _PATH_SECONDS)
    rivals = _rivals(recognizer, audio, best.text)
    if not rivals and span[1] == end:
        first_pass = replace(recognizer.first_pass, search=widened(recognizer.first_pass.search))
        rivals = _rivals(replace(recognizer, first_pass=first_pass), audio, best.text)
    sound = sound_of(Utterance("clip", Path(audio)), recognizer.sample_rate, *span)
    with styled():
        heights = 4.2, 0.9 + 0.3 * (1 + len(rivals))
        figure = new_figure(PAGE, sum(heights))
        figure.suptitle(_title(str(audio), span[1], end), x=0.01, ha="left")
        upper, lower = figure.subfigures(2, height_ratios=heights, squeeze=False)[:, 0]
        shown = with_means_of(recognizer.first_pass.hmm, best)
        draw_path(upper, shown, {"words": best.words}, sound, span)
        plot_candidates(lower.subplots(), [best, *rivals])
        with guarding(audio, force=force):
            save(figure, out)
    return best


def widened(search: SearchOptions) -> SearchOptions:
    """Widen a search to keep the nearest rivals of a clear winner, so that they can be shown."""
    return replace(search, beam=_WIDER * search.beam, margin=_WIDER * search.margin)


def _rivals(recognizer: Recognizer, audio: PathLike, text: str) -> list[Explanation]:
    return [each for each in recognizer.explain_candidates(audio) if each.text != text]


def draw_features(
    features: np.ndarray, out: PathLike, hop: float = 0.01, blocks: int = 3,
    audio: Utterance | PathLike | None = None, sample_rate: int | None = None,
    *, force: bool = False,
) -> None:  # fmt: skip
    """Save a picture of (T, blocks * D) features, under the spectrogram of `audio` if given."""
    if audio is not None and not isinstance(audio, Utterance):
        audio = Utterance("clip", Path(audio))
    with guarding(audio and audio.path, force=force):
        check_picture(out)
    shown = features[: round(_FEATURE_SECONDS / hop)]
    sound = sound_of(audio, sample_rate, 0.0, _FEATURE_SECONDS) if audio else None
    names = ["statics", "deltas", "delta-deltas"] if blocks <= 3 else []
    with styled():
        rows = blocks + (sound is not None)
        figure = new_figure(PAGE, 0.6 + 1.1 * rows)
        title = _title(audio.source if audio else "", len(shown) * hop, len(features) * hop)
        figure.suptitle(title, x=0.01, ha="left")
        panels = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
        if sound is not None:
            plot_spectrogram(panels[0], *sound)
        for k, (axes, block) in enumerate(zip(panels[-blocks:], np.hsplit(shown, blocks))):
            plot_features(axes, block, hop)
            axes.set_ylabel(names[k] if names else f"window {k}")
        label = "sd from the coefficient's mean"
        figure.colorbar(
            axes.images[0], ax=panels[-blocks:], label=label, aspect=12 * blocks, pad=0.02
        )
        axes.set(xlabel="seconds", xlim=(0, len(shown) * hop))
        _stack(list(panels))
        with guarding(audio and audio.path, force=force):
            save(figure, out)


def _stack(panels: Sequence[Axes]) -> None:
    """Give panels that lie one above another one time axis, and put their labels in a column.

    Ticks are most of what a figure costs, and `align_ylabels` measures them all for each panel.
    """
    for axes in panels:
        axes.xaxis.set_visible(axes is panels[-1])
        left = offset_copy(axes.transAxes, axes.figure.figure, -_LABEL_OFFSET, units="points")
        axes.yaxis.set_label_coords(0, 0.5, left)


def _title(name: str, shown: float, whole: float) -> str:
    cut = f" (to {shown:.0f} s of {whole:.0f})" if shown < whole else ""
    return literal(shortened(name, 70) + cut)
