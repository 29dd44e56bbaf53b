import sys
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.training.held_out import hold_out_development, part_of
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import fit, plan_training, refit

SETTINGS = {"lm_weight": 10, "mixtures": 1}
BATCHES = []  # the size of each that a Witness has scored


@dataclass(frozen=True)
class Witness(ds.FrameModel):
    """It notes what it is given, and is as good as the first pass."""

    trained_on: list
    validated_on: list
    jobs: int
    hmm: object

    validates = True
    parameters = 0

    @classmethod
    def train(cls, data):
        def seen(part):
            return [who for who, _ in zip(part.speakers(), part.utterances(), strict=True)]

        return cls(seen(data), seen(data.development), data.jobs, data.hmm)

    def batch_scores(self, utterances):
        BATCHES.append(len(utterances))
        return [self.hmm.frame_scores(each) for each in utterances]


@pytest.fixture
def system(monkeypatch):
    monkeypatch.setitem(sys.modules, "witness", SimpleNamespace(Witness=Witness))
    return "witness:Witness"


def test_a_given_development_set_is_aligned_where_it_can_be_spelt(system, demo):
    train, dev = demo[0][:50], ds.Corpus([replace(demo[1][0], text="unheard"), *demo[1][1:6]])
    model = ds.train(train, system, dev=dev, settings=SETTINGS, jobs=3).model
    assert sorted(model.trained_on) == sorted(each.speaker for each in train)
    assert sorted(model.validated_on) == sorted(each.speaker for each in dev[1:])
    assert model.jobs == 3


def test_otherwise_training_speakers_are_held_out_and_never_the_test_set(system, demo):
    train = demo[0][::2]
    with start_job(SETTINGS, None, None, 1, None) as job:
        model = plan_training(train, None, [system], job).fit.model(system).get()
    assert model.validated_on and not set(model.validated_on) & set(model.trained_on)
    assert sorted(model.trained_on + model.validated_on) == sorted(e.speaker for e in train)


def test_only_a_model_that_validates_depends_on_the_development_set(system, demo):
    def keys(dev):
        with start_job(SETTINGS, None, None, 1, None) as job:
            trained = plan_training(demo[0], dev, ["trajectory", system], job).fit.trained
        return np.array([stage.key for stage in trained.values()])

    assert (keys(demo[1]) == keys(demo[1][:9])).tolist() == [True, True, False]
    assert (keys(demo[1]) == keys(None)).tolist() == [True, True, False]


def test_a_batch_is_scored_in_one_call(system, demo):
    recognizer = ds.train(demo[0][:25], system, settings=SETTINGS)
    BATCHES.clear()
    found = recognizer.transcribe(demo[0][:3], jobs=1)
    assert BATCHES == [3]
    assert [each.text for each in found] == [each.text for each in demo[0][:3]]


def test_a_part_of_the_alignments_has_its_own_utterances_with_their_own_paths(demo):
    train = demo[0][::4]
    with start_job(SETTINGS, None, None, 1, None) as job:
        aligned = fit(train, [], job).aligned.get()

        def paths(shards):
            return {
                batch.utterances[u].id: (batch.statics[u].tobytes(), states.tolist())
                for batch in shards.map(lambda each: each)
                for u, states in zip(batch.paths.utterance, batch.paths.states)
            }

        some = ds.Corpus([*train[:3], *train[-20::2]])
        every, part = paths(aligned), part_of(aligned, some)
        assert paths(part) == {each.id: every[each.id] for each in some}
        assert part.sum(lambda batch: len(batch.statics)) == len(some)


@pytest.mark.parametrize("name", ["hmm", "hmm-statics", "trajectory", "lds", "hmm+sat"])
def test_a_twin_fits_held_out_speakers_no_better_than_a_model_that_never_heard_them(twins, name):
    whole, twin, stranger = (fit_of(name) for fit_of in twins)
    assert twin - stranger < 0.3 * (whole - stranger)


@pytest.fixture(scope="module")
def twins(demo):
    """For the models of all the data, their twins and those of the rest: the held part's fit."""
    names, train = ["hmm", "hmm-statics", "trajectory", "lds", "hmm+sat"], demo[0][::3]
    settings = {"adapt": False, "gaussians": 400, "lds.rounds": 0, "trajectory.rounds": 0}
    with start_job(settings | {"hmm+sat.mmi_iter": 0}, None, None, 1, None) as job:
        whole = fit(train, names, job)
        rest, held = hold_out_development(train, job)
        clips = job.read(held, whole.front_end, False).item(0).get()

        def density(fitted, name):
            first_pass, model = fitted.first_pass.get(), fitted.model(name).get()

            def total(shard):
                batch = first_pass.forced(first_pass.adapt(shard))
                return model.densities(batch, first_pass.aligner).acoustic.sum()

            return clips.sum(total)

        fits = whole, refit(whole, rest, held, job), fit(rest, names, job)
        yield [partial(density, each) for each in fits]
