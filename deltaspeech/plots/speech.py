"""Plots of one clip. Time runs along x, in seconds."""

from __future__ import annotations  # `inspect.signature` would evaluate the lazy imports.

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from deltaspeech.frontend.audio import as_samples
from deltaspeech.frontend.sources import as_rate
from deltaspeech.plots.style import BLUE, FAINT, INK, MUTED, PAPER, RED
from deltaspeech.plots.wording import breadth, contrast, literal, shortened
from deltaspeech.runtime.arrays import as_frames

if TYPE_CHECKING:
    from deltaspeech.recognizer.results import Explanation
    from deltaspeech.recognizer.segments import Segment

_RANGE_DB = 60
_MOST_COLUMNS = 1200
_LABEL_POINTS = 6.5


def plot_spectrogram(axes: Axes, samples: ArrayLike, sample_rate: int, start: float = 0.0) -> None:
    """The top 60 dB of the pre-emphasised spectrum in 20 ms windows. `start` is in seconds."""
    sound, rate = as_samples(samples), as_rate(sample_rate)
    size, hop = rate // 50, max(rate // 200, len(sound) // _MOST_COLUMNS)
    padded = np.pad(np.append(sound[0], sound[1:] - 0.97 * sound[:-1]), size)
    frames = padded[np.arange(hop // 2, len(sound) + 1, hop)[:, None] + np.arange(size) + size // 2]
    frames = frames if len(frames) else padded[None, :size]
    level = 10 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2 + 1e-20)
    top = max(level.max(), -100)
    axes.imshow(
        np.round((level.T - top) / 2), "gray_r", vmin=-_RANGE_DB / 2, vmax=0, origin="lower",
        extent=(start, start + len(sound) / rate, 0, rate / 2000), aspect="auto",
        interpolation="none",
    )  # fmt: skip
    axes.set_ylabel("kHz")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def plot_features(axes: Axes, features: ArrayLike, hop: float = 0.01) -> None:
    """(T, D) features, each column standardised: blue below its mean, red above, to 3 sd."""
    frames = as_frames(features, "features")
    scores = (frames - frames.mean(0)) / np.maximum(frames.std(0), 1e-10)
    axes.imshow(
        scores.T, "RdBu_r", vmin=-3, vmax=3, origin="lower", aspect="auto", interpolation="none",
        extent=(0, len(frames) * hop, -0.5, frames.shape[1] - 0.5),
    )  # fmt: skip
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def plot_alignment(axes: Axes, tiers: Mapping[str, Sequence[Segment]]) -> None:
    """A row of timed words or units per name. Those that the first row lacks there are shaded red.

    If the x limits are set, it keeps to them. Labels are cut to fit their segments.
    """
    every = [each for tier in tiers.values() for each in tier]
    if axes.get_autoscalex_on() and every:
        axes.set_xlim(min(each.start for each in every), max(each.end for each in every))
    (low, high), first = axes.get_xlim(), next(iter(tiers.values()))
    letters = 72 * axes.bbox.width / axes.figure.dpi / (0.6 * _LABEL_POINTS) / (high - low)
    for row, tier in enumerate(tiers.values()):
        shown = [each for each in tier if each.end > low and each.start < high]
        spans = [(max(e.start, low), min(e.end, high) - max(e.start, low)) for e in shown]
        agrees = [
            any(e.label == o.label and e.start < o.end and o.start < e.end for o in first)
            for e in shown
        ]
        colours = [(MUTED, 0.18) if same else (RED, 0.4) for same in agrees]
        axes.broken_barh(spans, (row - 0.45, 0.9), facecolors=colours, edgecolor=PAPER, lw=0.8)
        for each, (start, length) in zip(shown, spans):
            room = int(length * letters + 0.5)
            if room >= min(breadth(each.label), 3):
                axes.text(
                    start + length / 2, row, literal(shortened(each.label, room)), ha="center",
                    va="center_baseline", fontsize=_LABEL_POINTS, in_layout=False,
                )  # fmt: skip
    axes.set_yticks(range(len(tiers)), [literal(shortened(name, 16)) for name in tiers])
    axes.set_ylim(len(tiers) - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def plot_trajectory(axes: Axes, explanation: Explanation, coefficient: int = 0) -> None:
    """One static over its path's stepwise means, and the mean of p(c | s) with two sd each side.

    If the x limits are set, it keeps to them.
    """
    times = explanation.times
    times = times + (np.diff(times).min() / 2 if len(times) > 1 else 0)
    low, high = (-np.inf, np.inf) if axes.get_autoscalex_on() else axes.get_xlim()
    frames = slice(max(np.searchsorted(times, low) - 1, 0), np.searchsorted(times, high) + 1)
    at, times = (frames, coefficient), times[frames]
    mean, spread = explanation.trajectory[at], 2 * np.sqrt(explanation.trajectory_variances[at])
    axes.fill_between(times, mean - spread, mean + spread, color=BLUE, alpha=0.17, linewidth=0)
    axes.plot(times, explanation.statics[at], color=INK, linewidth=0.7, label="observed", zorder=3)
    axes.step(times, explanation.means[at], where="mid", color=RED, lw=0.9, label="state means")
    axes.plot(times, mean, color=BLUE, linewidth=1.3, label="trajectory ± 2 sd")
    axes.set_ylabel(f"c{coefficient}")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def plot_candidates(axes: Axes, candidates: Sequence[Explanation]) -> None:
    """Each candidate's three scores, less the first's. normalised = independent - log Z."""
    scores, rows = np.array([each.score for each in candidates]), np.arange(len(candidates))
    looks = ("independent", RED, "s"), ("log Z(s)", MUTED, "x"), ("normalised", BLUE, "o")
    axes.axvline(0, color=FAINT, linewidth=0.8)
    for k, (label, colour, marker) in enumerate(looks):
        gaps, y = scores[:, k] - scores[0, k], rows + 0.24 * (k - 1)
        axes.hlines(y, 0, gaps, colour, linewidth=0.8)
        first = f"{scores[0, k]:.1f}".replace("-", "−")
        axes.plot(gaps, y, marker, color=colour, label=f"{label} (first: {first})")
    texts = [contrast(each.text, candidates[0].text, "first") for each in candidates]
    axes.set_yticks(rows, [literal(shortened(text, 30)) for text in texts])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="nats, less the first candidate's")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
