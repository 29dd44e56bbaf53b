"""The report's opening: the question in one picture, and each system in a line."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from deltaspeech.experiment.report.excerpts import MOST_FRAMES, Excerpt
from deltaspeech.plots.style import BLUE, COLUMN, INK, RED, new_figure

_FRAMES, _LEAD = 70, 8  # drawn in all, and before the first speech

_INTRODUCTIONS = {
    "hmm": "The conventional model: mixtures of diagonal Gaussians over statics and deltas, with "
        "frames taken as independent.",
    "hmm-statics": "hmm without deltas. It shows what they are worth.",
    "hmm+z": "The Gaussians of hmm, unchanged, with each path's score divided by Z(s).",
    "trajectory": "The trajectory HMM: the Gaussians of hmm, trained and scored under Z(s).",
    "hmm+full": "One full-covariance Gaussian a state, with frames taken as independent.",
    "trajectory+full": "The Gaussians of hmm+full, trained and scored under Z(s).",
    "hmm+mmi": "hmm, trained further to tell the transcript from its competitors (MMI).",
    "trajectory+mmi": "trajectory, trained further by MMI.",
    "arhmm": "The autoregressive HMM: each state predicts the statics from the frames before.",
    "arhmm-0": "arhmm at order 0, so that it sees neither past frames nor deltas.",
    "lds": "A switching linear dynamical system: a hidden vector carries the past across frames.",
    "hmm+fa": "lds with A = 0, so that the hidden vector has no memory: a factor-analysed HMM.",
    "hmm+sat": "An HMM over projections of spliced frames, with speaker-adaptive training and MMI.",
    "hybrid": "A small neural network scores each state from a window of frames.",
    "combined": "A weighted sum of other systems' scores.",
    "combined-control": "combined, with each dynamic member replaced by its control.",
    "hmmlearn": "Another toolkit's GMM-HMM for each word, on the same features.",
}  # fmt: skip


class Readings(NamedTuple):
    """A stretch of speech, and what the HMM expects of it. Column 0 is c0, and 1 is its delta."""

    times: np.ndarray  # (T,)
    observed: np.ndarray  # (T, 2)
    means: np.ndarray  # (T, 2) of each state's heaviest Gaussian
    trajectory: np.ndarray  # (T, 2) the mean of p(c | s), for the same Gaussians


def introduction(system: str) -> str:
    return _INTRODUCTIONS.get(system, "A model of your own.")


def readings_of(excerpt: Excerpt) -> Readings | None:
    """Take the first sampled utterance that was aligned. Without one, or deltas, return None."""
    paths, hmm = excerpt.aligned[1], excerpt.first_pass.hmm
    name = next((each for each in excerpt.sample if each in paths), None)
    if name is None or len(hmm.windows) < 2:
        return None
    start, states = excerpt.alone(name, MOST_FRAMES), paths[name].states[0][:MOST_FRAMES]
    statics, chosen = start.statics.values, hmm.mixtures.heaviest[states]
    first = max(int(np.argmin(excerpt.first_pass.silent[states])) - _LEAD, 0)
    shown = slice(first, first + _FRAMES), [0, statics.shape[1]]
    return Readings(
        start.clips.times[0][shown[0]], hmm.windows.apply(statics)[shown],
        hmm.mixtures.means[chosen][shown], hmm.windows.apply(hmm.experts.moments(chosen)[0])[shown],
    )  # fmt: skip


def question_figure(readings: Readings, note: str) -> Figure:
    figure, times = new_figure(COLUMN, 2.4, note), readings.times
    for k, axes in enumerate(figure.subplots(2, sharex=True)):
        axes.plot(times, readings.observed[:, k], color=INK, lw=0.6, label="speech")
        axes.step(times, readings.means[:, k], where="mid", color=RED, label="HMM's means")
        axes.plot(times, readings.trajectory[:, k], color=BLUE, lw=1.4, label="mean under Z(s)")
        axes.set(ylabel=("a static, c0", "its delta")[k], yticks=[0])
        axes.margins(x=0)
    axes.set_xlabel("seconds")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure
