"""Choosing weights, on held-out demo speakers whose statics are made noisy."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.language.edits import count_errors
from deltaspeech.recognizer.decoding import search_shards
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Threads
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import fit
from deltaspeech.training.tuning import choose_weights, descend, smoothed


@dataclass(frozen=True)
class Scaled(ds.FrameModel):
    hmm: HMM
    factor: float

    def frame_scores(self, statics):
        return self.factor * self.hmm.frame_scores(statics)


@dataclass(frozen=True)
class AsPaths(ds.PathModel):
    frames: Scaled

    def path_scores(self, statics, paths):
        return self.frames.path_scores(statics, paths)

    def tracker(self, statics, frame, state):
        return self.frames.tracker(statics, frame, state)


@pytest.fixture(scope="module")
def task(demo):
    with start_job({"mixtures": 1, "states": 4, "adapt": False}, None, None, 1, None) as job:
        fitted, rng = fit(demo[0], [], job), np.random.default_rng(0)
        first, dev = fitted.first_pass.get(), []
        for clips in job.read(demo[1], fitted.front_end, False).item(0).get().map(lambda c: c):
            adapted = first.adapt(clips)
            values = adapted.statics.values
            noisy = values + rng.normal(size=values.shape).astype(values.dtype)
            dev.append(replace(adapted, statics=adapted.statics.like(noisy)))
    return first, Shards.of(dev, Threads(1))


def test_the_weight_search_finds_a_bowls_bottom_past_a_lucky_point():
    def errors(point):
        return (point[0] - 2) ** 2 + (point[1] + 3) ** 2 - 9 * (point == (0, 0))

    assert descend(errors) == (0, 0)
    assert descend(smoothed(errors)) == (2, -3)


def test_the_errors_reported_are_those_of_decoding_with_the_weights(task):
    first, dev = task
    weights, (errors, tokens) = choose_weights(dev, first, first.hmm)

    def decode(shard):
        paths = first.hmm.candidates(first.free(shard), first.decoder, weights, 1)
        said = [each.words for each in shard.clips.utterances]
        wrong = sum(count_errors(words, first.words(paths, u)) for u, words in enumerate(said))
        return wrong, sum(map(len, said))

    assert errors > 0
    assert (errors, tokens) == pytest.approx(dev.sum(decode), abs=1)


@pytest.mark.parametrize("factor", [0.01, 1, 100])
@pytest.mark.parametrize("kind", [lambda model: model, AsPaths], ids=["frames", "paths"])
def test_a_model_is_tuned_alike_whatever_its_kind_and_its_scale(task, kind, factor):
    first, dev = task
    first = replace(first, weights=choose_weights(dev, first, first.hmm)[0])
    usual, (least, _) = choose_weights(dev, first, first.hmm)
    weights, (errors, _) = choose_weights(dev, first, kind(Scaled(first.hmm, factor)))
    if factor >= 1:  # Otherwise the transitions, which have no weight, outweigh the model.
        assert errors <= least + 2
    assert 1 / 3 < weights.scale / factor / usual.scale < 3


def test_shared_lattices_give_a_path_model_what_its_own_would(task):
    first, dev = task
    model, weights = AsPaths(Scaled(first.hmm, 0.7)), first.weights._replace(reach=0.5)

    def totals(shard):
        return model.candidates(first.free(shard), first.decoder, weights, 5).total(weights)

    for shared, own in zip(search_shards(dev, first).map(totals), dev.map(totals), strict=True):
        np.testing.assert_array_equal(shared, own)


def test_an_utterance_without_a_path_counts_all_its_words(task):
    first, dev = task

    def cut(shard):
        return replace(shard, statics=Ragged.of([frames[:1] for frames in shard.statics]))

    errors, tokens = choose_weights(dev.derive(cut), first, Scaled(first.hmm, 1))[1]
    assert errors == tokens > 0


def test_a_bonus_that_the_user_set_is_kept(task):
    first, dev = task
    assert choose_weights(dev, first, first.hmm, -3.0)[0].bonus == -3.0
