"""The `hmmlearn` row: one of its GMM-HMMs per word, trained by it on the same features."""

from collections import defaultdict
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass, TranscribedBatch
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.shards import Shards

REFERENCE = "hmmlearn"
_STATES, _MOST_COMPONENTS, _ITERATIONS = 8, 4, 10
_FRAMES_PER_COMPONENT = 100


def check_installed() -> None:
    if not is_installed():
        raise InputError(
            f"the system {REFERENCE} needs a package that is not installed; in a clone of "
            "deltaspeech, run: pip install '.[hmmlearn]'"
        )


def is_installed() -> bool:
    return find_spec("hmmlearn") is not None


def check_isolated(corpus: Corpus) -> None:
    if any(len(each.words) > 1 for each in corpus):
        raise InputError(
            f"{REFERENCE} recognises isolated words only, and some transcripts have several"
        )


def score_reference(
    train: Shards[TranscribedBatch], test: Shards[AdaptedClips], first_pass: FirstPass, seed: int
) -> dict[str, Any]:
    """Train a model for each transcript, and recognise the test set with them."""
    start, examples = perf_counter(), defaultdict(list)
    for part in train.map(_labelled, first_pass):
        for words, frames in part:
            examples[words].append(frames)
    fitted = Shards.of(examples.values(), train.workers).map(_fit, seed)
    models = dict(zip(examples, track(fitted, "Training hmmlearn", len(examples))))
    trained = perf_counter()
    parts = test.map(_recognize, models, first_pass)
    return {
        "hypotheses": {name: words for part in parts for name, words in part.items()},
        "parameters": sum(
            2 * m.means_.size + m.weights_.size - m.n_components for m in models.values()
        ),
        "train_seconds": trained - start,
        "decode_seconds": perf_counter() - trained,
    }


def _recognize(
    adapted: AdaptedClips, models: dict[tuple[str, ...], Any], first_pass: FirstPass
) -> dict[str, tuple[str, ...]]:
    found = {}
    for utterance, frames in zip(adapted.clips.utterances, first_pass.hmm.frames(adapted.statics)):
        scores = np.nan_to_num([model.score(frames) for model in models.values()], nan=-np.inf)
        found[utterance.id] = tuple(
            filter(first_pass.lexicon.is_spoken, list(models)[scores.argmax()])
        )
    return found


def _labelled(
    batch: TranscribedBatch, first_pass: FirstPass
) -> list[tuple[tuple[str, ...], np.ndarray]]:
    frames = first_pass.hmm.frames(batch.statics)
    return [(each.words, own.astype(np.float64)) for each, own in zip(batch.utterances, frames)]


def _fit(sequences: list[np.ndarray], seed: int) -> Any:
    """hmmlearn's own start ignores the order of states, so this one cuts each example evenly."""
    from hmmlearn.hmm import GMMHMM
    from sklearn.cluster import KMeans

    frames, lengths = np.vstack(sequences), [len(each) for each in sequences]
    n_states = min(_STATES, max(lengths))
    n_mix = int(np.clip(len(frames) // (n_states * _FRAMES_PER_COMPONENT), 1, _MOST_COMPONENTS))
    state = np.concatenate([np.arange(length) * n_states // length for length in lengths])
    parts = [frames[state == k] for k in range(n_states)]
    # The priors are worth about a frame. Without them an emptied state turns into NaN.
    model = GMMHMM(
        n_states, n_mix, covariance_type="diag", n_iter=_ITERATIONS, tol=-np.inf, init_params="",
        params="tmcw", random_state=seed, transmat_prior=1.1, weights_prior=1.1, means_weight=1e-3,
        covars_prior=-1.0, covars_weight=0.5 * frames.var(0) + 1e-6,
    )  # fmt: skip
    model.startprob_, moves = np.eye(n_states)[0], np.eye(n_states) + np.eye(n_states, k=1) / 3
    model.transmat_, model.weights_ = (
        moves / moves.sum(1, keepdims=True),
        np.full((n_states, n_mix), 1 / n_mix),
    )
    model.covars_ = np.array(
        [[part.var(0) + 0.01 * frames.var(0) + 1e-6] * n_mix for part in parts]
    )
    model.means_ = np.array(
        [KMeans(n_mix, n_init=1, random_state=seed).fit(p).cluster_centers_ for p in parts]
    )
    return model.fit(frames, lengths)
