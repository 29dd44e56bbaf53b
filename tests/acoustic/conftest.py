from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.recognizer.decoding import adapt_shards, align_clips, path_errors
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import fit

SNR = 5  # dB, at which the first pass makes enough errors to learn from


def with_noise(corpus, folder, rng):
    utterances = []
    for n, each in enumerate(corpus):
        samples, rate = soundfile.read(each.path)
        samples += rng.normal(size=len(samples)) * samples.std() * 10 ** (-SNR / 20)
        soundfile.write(folder / f"{n}.wav", samples / 2, rate)
        utterances.append(replace(each, path=folder / f"{n}.wav"))
    return ds.Corpus(utterances)


@pytest.fixture(scope="session")
def noisy(demo, tmp_path_factory):
    """Training and held-out corpora of different speakers, in white noise."""
    rng, held = np.random.default_rng(0), ds.Corpus.load(ds.fetch("demo") / "test.csv")
    return [with_noise(each, tmp_path_factory.mktemp("noisy"), rng) for each in (demo[0], held)]


@pytest.fixture(scope="session")
def task(noisy):
    """A small triphone first pass. Each pair is (training set, held-out set)."""
    with start_job({"units": "letters", "gaussians": 200}, None, None, 1, None) as job:
        fitted = fit(noisy[0], [], job)
        first = fitted.first_pass.get()
        clips = [job.read(each, fitted.front_end, fitted.adapts).item(0).get() for each in noisy]
        aligned = fitted.aligned.get(), clips[1].derive(align_clips, first)
        adapted = adapt_shards(clips[1], first)

        def errors(model):
            """Count a model's word errors on the held-out set."""

            def count(shard):
                weights = first.weights.times(model.grammar_scale)
                paths = model.candidates(first.free(shard), first.decoder, weights, 1).firsts()
                assert len(paths) == len(shard.statics)
                return path_errors(shard.clips, first, paths).sum()

            return adapted.sum(count)

        yield SimpleNamespace(
            first=first, clips=clips, aligned=aligned, adapted=adapted, errors=errors,
            words=sum(len(each.words) for each in noisy[1]),
        )  # fmt: skip


@pytest.fixture(scope="session")
def data(task):
    first = task.first
    return TrainingData(task.aligned[0], first.hmm, first.silent, first.graphs, first.weights)
