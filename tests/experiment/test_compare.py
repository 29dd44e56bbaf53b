import json
import logging
from dataclasses import replace

import pytest

import deltaspeech as ds

SYSTEMS = ["hmm", "hmm+z", "trajectory", "hmm-statics"]
FIXED = {"lm_weight": 10}


@pytest.fixture(scope="module")
def finished(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("compare")
    return ds.compare(*demo, SYSTEMS, out=out, settings=FIXED), out


def test_the_files_hold_what_the_comparison_found(finished, demo):
    comparison, out = finished
    results = json.loads((out / "results.json").read_text())
    assert results["test_speakers_seen"] is False
    assert (out / "ref.txt").read_text().splitlines() == [f"{e.id} {e.text}" for e in demo[1]]
    for system in SYSTEMS:
        row = results["systems"][system]
        assert row == comparison.systems[system]
        assert row["tokens"] == sum(len(each.words) for each in demo[1])
        assert row["interval"][0] <= row["error_rate"] <= min(row["interval"][1], 0.1)
        assert len((out / "hyp" / f"{system}.txt").read_text().splitlines()) == len(demo[1])


def test_training_under_z_gives_a_better_density_than_adding_z(finished):
    rows = finished[0].systems
    assert [rows[name]["density_over"] for name in SYSTEMS] == ["augmented"] + ["statics"] * 3
    assert rows["trajectory"]["log_density_per_frame"] > rows["hmm+z"]["log_density_per_frame"] + 1
    assert rows["trajectory"]["parameters"] == rows["hmm"]["parameters"] + 2 * 13  # jitter


def test_a_second_run_resumes_and_a_changed_setting_redoes_only_what_it_touches(
    finished, demo, caplog
):
    comparison, out = finished
    caplog.set_level(logging.INFO, "deltaspeech")
    assert ds.compare(*demo, SYSTEMS, out=out, settings=FIXED).results == comparison.results
    assert "Training" not in caplog.text and "Testing" not in caplog.text
    ds.compare(*demo, SYSTEMS, out=out, settings=FIXED | {"trajectory.n_iter": 2})
    assert "Training trajectory" in caplog.text and "Training hmm" not in caplog.text
    changed = ds.Corpus([replace(demo[0][0], text="one"), *demo[0][1:]])
    ds.compare(changed, demo[1], ["hmm"], out=out, settings=FIXED)
    assert "Training hmm" in caplog.text


def test_an_utterance_that_cannot_be_read_or_spelt_counts_as_errors(demo, tmp_path):
    lost = ds.Utterance("lost", tmp_path / "gone.wav", "one two three")
    test = ds.Corpus([lost, replace(demo[0][0], id="odd", text="eleven")])
    comparison = ds.compare(demo[0][:50], test, ["hmm"], settings=FIXED | {"skip_bad": True})
    assert list(comparison.errors["hmm"]) == [3, len(demo[0][0].words)]
    assert comparison.systems["hmm"]["undecoded"] == 1
    assert "lost" in comparison.results["problems"]
    assert "also in the training set" in comparison.results["split"]


def test_without_a_test_set_the_split_is_by_speaker_and_says_so(demo):
    results = ds.compare(demo[0], systems=["hmm"], folds=2, settings=FIXED).results
    assert results["split"].startswith("Cross-validated by speaker")
    assert results["systems"]["hmm"]["tokens"] == sum(len(each.words) for each in demo[0])


def test_the_hmmlearn_reference_recognises_isolated_words(shared):
    corpus = ds.Corpus.load(shared / "corpora/fsdd/recordings", "{text}_{speaker}_*.wav")
    corpus = corpus.filter(lambda each: each.text in "017" and each.id.endswith("0"))
    row = ds.compare(corpus, systems=["hmmlearn"]).systems["hmmlearn"]
    assert row["error_rate"] < 0.15
