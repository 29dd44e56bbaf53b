"""The data behind the table: saved models and N-best lists."""

import json
import sys
from dataclasses import dataclass, replace
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.frontend.noise import Coloured

SYSTEMS = ["hmm", "hmm+z", "hmm+fa", "lds", "hmm+sat"]
SETTINGS = {"lm_weight": 10, "word_bonus": -3, "lds.rounds": 0, "hmm+sat.mmi_iter": 0}


@pytest.fixture(scope="module")
def finished(demo, tmp_path_factory):
    """The test set is noisy, so that decisions are close, and has a clip that gets no words."""
    out, rng = tmp_path_factory.mktemp("comparison"), np.random.default_rng(0)
    soundfile.write(out / "hiss.wav", rng.normal(0, 0.05, 12000), 8000)
    samples, rate = soundfile.read(demo[1][0].path)
    spectrum = np.fft.rfft(samples)
    spectrum[len(spectrum) // 3 :] = 0
    soundfile.write(out / "dull.wav", np.fft.irfft(spectrum), rate, "FLOAT")
    odd = [replace(demo[1][0], id=name, path=out / f"{name}.wav") for name in ("dull", "hiss")]
    test = with_noise(demo[1][:16], Coloured(), 8) + ds.Corpus(odd)
    comparison = ds.compare(demo[0][:100], test, SYSTEMS, out=out, settings=SETTINGS)
    return SimpleNamespace(comparison=comparison, out=out, test=test)


def read_lists(path):
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return {name: list(own) for name, own in groupby(lines, lambda line: line["id"])}


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_saved_model_given_the_test_corpus_repeats_its_rows_hypotheses(finished, system):
    unlabelled = [replace(utterance, text=None) for utterance in finished.test]
    found = ds.load(finished.out / "models" / f"{system}.model").transcribe(unlabelled)
    lines = (finished.out / "hyp" / f"{system}.txt").read_text().splitlines()
    assert [f"{each.id} {each.text}".strip() for each in found] == lines
    assert lines[-1] == "hiss" and all(each.text for each in found[:-1])
    assert finished.comparison.recognizers[system].system == system


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_nbest_lists_add_up_to_the_row(finished, system):
    lists, comparison = read_lists(finished.out / "nbest" / f"{system}.jsonl"), finished.comparison
    for name, lines in lists.items():
        assert [line["rank"] for line in lines] == list(range(1, len(lines) + 1))
        assert lines[0]["text"] == " ".join(comparison.hypotheses[system][name])
        assert len({line["text"] for line in lines}) == len(lines)
        totals = [line["total"] for line in lines]
        assert totals == sorted(totals, reverse=True)
        parts = [line["acoustic"] + line["transition"] + line["grammar"] for line in lines]
        assert parts == pytest.approx(totals)
        assert all(("log_z" in line) == (system == "hmm+z") for line in lines)
    row, lost = comparison.systems[system], len(finished.test[-1].words)
    assert row["undecoded"] == 1
    assert lost + sum(lines[0]["errors"] for lines in lists.values()) == row["errors"]
    least = [min(line["errors"] for line in lines) for lines in lists.values()]
    assert lost + sum(least) == row["oracle_errors"]
    assert system == "hmm+sat" or max(map(len, lists.values())) > 1


def test_log_z_is_the_normaliser_of_the_candidates_own_path(finished):
    comparison = finished.comparison
    recognizer, (excerpt,) = comparison.recognizers["hmm+z"], comparison.excerpts
    name, first_pass = excerpt.examples[0], recognizer.first_pass
    batch = first_pass.free(excerpt.alone(name))
    best = recognizer.model.candidates(batch, first_pass.decoder, recognizer.weights, 1).firsts()
    chosen = first_pass.hmm.components(batch.statics, best.utterance, best.states).values
    mixtures = first_pass.hmm.mixtures
    score = ds.trajectory_score(
        batch.statics[0], mixtures.means[chosen], mixtures.variances[chosen]
    )
    line = read_lists(finished.out / "nbest/hmm+z.jsonl")[name][0]
    assert line["log_z"] == pytest.approx(score.log_z, abs=0.05)
    assert line["independent"] - line["log_z"] == pytest.approx(line["acoustic"])


def test_a_changed_model_file_is_not_replaced(finished, tmp_path):
    small = replace(finished.comparison, excerpts=())
    small.write(tmp_path)
    (tmp_path / "models/lds.model").write_text("mine")
    with pytest.raises(ds.InputError, match=r"lds\.model: has been changed"):
        small.write(tmp_path)
    replace(small, outcomes={"hmm": small.outcomes["hmm"]}).write(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[mn]*/[!.]*")) == [
        "hmm.jsonl", "hmm.model", "lds.model",
    ]  # fmt: skip


class Plain(ds.FrameModel):
    parameters = 1

    def __init__(self, score):
        self.score = score

    @classmethod
    def train(cls, data):
        return cls(data.hmm.frame_scores)

    def frame_scores(self, statics):
        return self.score(statics)


@dataclass
class HoldsAFunction(Plain):
    score: object


def test_a_model_that_cannot_be_saved_keeps_its_row_and_lists(demo, tmp_path, monkeypatch, caplog):
    own = SimpleNamespace(Plain=Plain, HoldsAFunction=HoldsAFunction)
    monkeypatch.setitem(sys.modules, "own", own)
    systems = ["own:Plain", "own:HoldsAFunction"]
    found = ds.compare(demo[0][:25], demo[1][:2], systems, out=tmp_path, settings=SETTINGS)
    assert list(found.recognizers) == systems and not list(tmp_path.glob("models/*"))
    assert caplog.text.count("must be a dataclass of arrays") == 2
    assert len(read_lists(tmp_path / "nbest/own.Plain.jsonl")) == 2
