"""Projecting wide features, such as a neural encoder's, down to a size that Gaussians can model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltaspeech.acoustic.algorithms.lda import discriminants
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.gaussian.sums import totals_by
from deltaspeech.recognizer.clips import speech_of
from deltaspeech.recognizer.first_pass import TranscribedBatch
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.shards import Shards, Workers
from deltaspeech.training.cache import Stage, Unkeyed
from deltaspeech.training.job import Job

_MOST_UNPROJECTED = 256  # statics
_DIMENSIONS = 40
_SHARD_UTTERANCES = 64
_EDGE_FRAMES = 3  # at each end of an utterance, which are most often silence
_NEGLIGIBLE = 1e-13  # of a frame's squared length; a smaller variance is rounding

Aligner = Callable[[Job], Stage[Shards[TranscribedBatch]]]


def plan_projection(
    corpus: Corpus, front_end: FrontEnd, job: Job, align: Aligner
) -> FrontEnd | Stage[FrontEnd]:
    """Return the front end, or the stage that gives it a projection fitted to `corpus`.

    LDA separates the states of a first pass that was trained on the principal components. `align`
    gives the corpus's alignments under a job's settings.
    """
    settings, cache, width = job.settings, job.cache, len(front_end.columns)
    if not (settings.projection or settings.dimensions or width > _MOST_UNPROJECTED):
        return front_end
    if not width:
        raise InputError("projection and dimensions are for features computed elsewhere, not audio")
    size, folder = settings.dimensions or min(_DIMENSIONS, width), Unkeyed(Path.cwd())
    if size > width:
        raise InputError(f"dimensions={size}: the features have only {width} statics")
    title = f"Fitting a projection from {width} columns to {size}"
    moments = cache.shared(_moments, corpus, front_end, folder, Unkeyed(job.workers))
    if settings.projection != "lda":
        return cache.stored(f"{title} by PCA", _pca, front_end, moments, size)
    first = replace(settings, projection="pca", dimensions=size if size > _DIMENSIONS else None)
    aligned = align(replace(job, settings=first))
    return cache.stored(f"{title} by LDA", _lda, front_end, moments, size, aligned, folder)


def _pca(front_end: FrontEnd, moments: np.ndarray, size: int) -> FrontEnd:
    variances, axes = np.linalg.eigh(_covariance(moments))
    if not (rank := _rank(variances, moments)):
        raise InputError("the features are the same in every frame")
    if rank < size:
        log.info(f"The features vary in only {rank} directions, and so many are kept")
    return _with_projection(front_end, axes[:, ::-1][:, : min(size, rank)], moments)


def _lda(
    front_end: FrontEnd, moments: np.ndarray, size: int, aligned: Shards[TranscribedBatch],
    folder: Path,
) -> FrontEnd:  # fmt: skip
    """The covariance within states is smoothed with as many frames of white noise as columns."""
    n_states = 1 + max(aligned.map(_last_state))
    sums, scatter = aligned.sum(_state_sums, front_end, n_states, folder)
    variances = np.linalg.eigvalsh(_covariance(moments))
    directions = discriminants(sums, scatter + variances.sum() * np.eye(len(scatter)))
    rank = _rank(variances, moments)
    if (most := max(min(rank, int(np.count_nonzero(sums[:, 0])) - 1), 1)) < size:
        log.info(f"The states differ in only {most} directions, and so many are kept")
    return _with_projection(front_end, directions[:, : min(size, most)], moments)


def _with_projection(front_end: FrontEnd, directions: np.ndarray, moments: np.ndarray) -> FrontEnd:
    """Scale the (columns, size) directions to unit variance, and put a level first.

    Training takes the lowest frames of column 0 for silence. So that column is the direction in
    which the ends of the utterances differ most from the rest, with the ends low.
    """
    mean, ends = (row[1:] / row[0] for row in (moments[0], moments[-1]))
    matrix = directions / np.sqrt((directions * (_covariance(moments) @ directions)).sum(0))
    rise = (mean - ends) @ matrix
    order = np.argsort(np.arange(len(rise)) != np.abs(rise).argmax(), kind="stable")
    matrix = (matrix * np.where(rise < 0, -1, 1))[:, order]
    return replace(front_end, projection=np.vstack([matrix, -mean @ matrix]))


def _rank(variances: np.ndarray, moments: np.ndarray) -> int:
    power = np.trace(moments[1:-1, 1:]) / moments[0, 0]
    return int(np.count_nonzero(variances > _NEGLIGIBLE * power))


def _covariance(moments: np.ndarray) -> np.ndarray:
    mean = moments[0, 1:] / moments[0, 0]
    return moments[1:-1, 1:] / moments[0, 0] - np.outer(mean, mean)


def _moments(corpus: Corpus, front_end: FrontEnd, folder: Path, workers: Workers) -> np.ndarray:
    """With z = (1, frame), the sum of z z', and under it the sum of z at the utterances' ends."""
    ordered, step = sorted(corpus, key=lambda each: each.id), _SHARD_UTTERANCES
    shards = Shards.of((ordered[n : n + step] for n in range(0, len(ordered), step)), workers)
    return shards.sum(_shard_moments, front_end, folder)


def _shard_moments(
    utterances: Sequence[Utterance], front_end: FrontEnd, folder: Path
) -> np.ndarray:
    total = np.zeros((len(front_end.columns) + 2, len(front_end.columns) + 1))
    for each in utterances:
        with suppress(InputError):  # It is reported when the corpus is read for training.
            terms = _terms(each, front_end, folder)
            total[:-1] += terms.T @ terms
            total[-1] += terms[:_EDGE_FRAMES].sum(0) + terms[-_EDGE_FRAMES:].sum(0)
    return total


def _last_state(batch: TranscribedBatch) -> int:
    return int(batch.paths.states.values.max(initial=0))


def _state_sums(
    batch: TranscribedBatch, front_end: FrontEnd, n_states: int, folder: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's count and total, and the sum of x x', as `discriminants` takes them."""
    width = len(front_end.columns)
    sums, scatter = np.zeros((n_states, 1 + width)), np.zeros((width, width))
    for u, states in zip(batch.paths.utterance, batch.paths.states):
        terms = _terms(batch.utterances[u], front_end, folder)
        sums += totals_by(states.astype(np.int64), n_states, terms)
        scatter += terms[:, 1:].T @ terms[:, 1:]
    return sums, scatter


def _terms(utterance: Utterance, front_end: FrontEnd, folder: Path) -> np.ndarray:
    statics = speech_of(replace(utterance, path=folder / utterance.path), front_end).statics
    return np.column_stack([np.ones(len(statics)), statics])
