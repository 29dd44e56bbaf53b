"""Each command under the rule for outputs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.corpus.duplicates import count_overlapping
from deltaspeech.corpus.utterance import relative_ids
from deltaspeech.runtime.record import RECORD

QUICK = "--set", "lm_weight=14", "--jobs", 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, demo, demo_model, write_manifest):
    monkeypatch.chdir(tmp_path)
    Path("c").mkdir()
    for name, each in zip("ab", demo[1]):
        shutil.copy(each.path, f"c/{name}.flac")
        Path(f"c/{name}.txt").write_text(each.text)
    write_manifest(Path("train.csv"), demo[0][:40])
    write_manifest(Path("test.csv"), demo[1][:3])
    shutil.copy(demo_model, "model")


def names(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


@pytest.mark.parametrize(
    ("command", "link", "victim"),
    [
        ("train train.csv -o train.csv", None, "train.csv"),
        ("train c -o c/a.txt", None, "c/a.txt"),
        ("train c -o c/../c/a.flac", None, "c/a.flac"),
        ("train c --dev test.csv -o test.csv", None, "test.csv"),
        ("train c --lexicon words.dic -o words.dic", None, "words.dic"),
        ("compare train.csv -o .", "speakers.csv", "train.csv"),
        ("align model c -o .", "scores.jsonl", "model"),
        ("align model c -o .", "failed.txt", "c/b.txt"),
        ("features test.csv -o .", "features.json", "test.csv"),
        ("features c/a.flac -o a.npy --plot a.png", "a.png", "c/a.flac"),
        ("score model c/a.flac --plot a.png", "a.png", "model"),
    ],
)
def test_no_command_replaces_an_input_even_by_force(cli, command, link, victim):
    Path("words.dic").write_text("one W AH N\n")
    if link:
        Path(link).hardlink_to(victim)
    before, listed = Path(victim).read_bytes(), names(".")
    status, _, err = cli(*command.split(), "--force")
    assert status == 2 and "is one of the inputs" in err
    assert Path(victim).read_bytes() == before and names(".") == listed


@pytest.mark.parametrize(
    ("command", "mine"),
    [
        ("align model c -o .", "a.TextGrid"),
        ("features c -o .", "b.npy"),
        ("features c -o x.ark", "x.scp"),
        ("features c/a.flac -o a.npy --plot a.svg", "a.svg"),
        ("train c -o notes --set lm_weight=14", "notes"),
    ],
)
def test_a_users_file_takes_force_and_the_command_can_then_be_repeated(cli, command, mine):
    Path(mine).write_text("mine")
    status, _, err = cli(*command.split())
    assert status == 2 and mine in err and Path(mine).read_text() == "mine"
    assert cli(*command.split(), "--force").status == 0
    assert cli(*command.split()).status == 0


def test_features_of_equal_settings_add_up_and_others_replace_them(cli):
    for name in "ab":
        assert cli("features", f"c/{name}.flac", "-o", "out").status == 0
    assert names("out") == ["a.npy", "b.npy", "features.json"]
    assert cli("features", "c/a.flac", "-o", "out", "--preset", "htk").status == 0
    assert names("out") == ["a.npy", "features.json"]
    status, _, err = cli("features", "c/b.flac", "-o", "out")
    assert status == 2 and "a.npy: is from a different run" in err


def test_features_without_a_record_are_told_from_the_users_arrays(cli):
    Path("out").mkdir()
    np.save("out/mine.npy", np.zeros((2, 2), np.float32))
    for format in "npy", "ark":
        assert cli("features", "c", "-o", "out", "--format", format).status == 0
    Path("out", RECORD).unlink()
    assert cli("features", "c/a.flac", "-o", "out", "--preset", "htk").status == 0
    assert names("out") == ["a.npy", "features.json", "mine.npy"]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_corrected_textgrid_stays_and_one_that_now_fails_goes(cli, recorded):
    assert cli("align", "model", "c", "-o", "out").status == 0
    if not recorded:
        Path("out", RECORD).unlink()
    written = (grid := Path("out/a.TextGrid")).read_text()
    grid.write_text(written.replace('text = ""', 'text = "cough"', 1))
    status, _, err = cli("align", "model", "c", "-o", "out")
    assert status == 2 and "a.TextGrid" in err and "cough" in grid.read_text()
    grid.write_text(written)
    Path("c/b.txt").write_text("eleven")
    assert cli("align", "model", "c", "-o", "out").status == 2
    assert names("out") == ["a.TextGrid", "failed.txt", "scores.jsonl"]


def test_a_textgrid_that_a_loaded_corpus_was_read_from_is_an_input():
    ds.align("model", "c", "c")
    for name in "a.txt", "b.txt", "failed.txt", "scores.jsonl":
        Path("c", name).unlink()
    corpus = ds.Corpus.load("c")
    with pytest.raises(ds.InputError, match=r"a\.TextGrid: is one of the inputs"):
        ds.train(corpus[:], out="c/a.TextGrid", force=True)


def test_a_model_without_a_record_is_replaced(cli):
    before = Path("model").read_bytes()
    assert cli("train", "c", "-o", "model", *QUICK).status == 0
    assert Path("model").read_bytes() != before


def test_output_names_hold_no_absolute_path(cli, demo):
    stems = sorted(each.path.stem for each in demo[1][:3])
    assert cli("features", "test.csv", "-o", "f").status == 0
    assert cli("align", "model", "test.csv", "-o", "a").status == 0
    assert sorted(path.stem for path in Path("f").glob("*.npy")) == stems
    assert sorted(path.stem for path in Path("a").glob("*.TextGrid")) == stems
    ids = ["/x/y/a", "/x/z/b", "y/a"]
    assert [*relative_ids(ids).values()] == ["y/a-2", "z/b", "y/a"]


def test_a_recipe_that_knows_nothing_of_force_follows_the_rule(cli, demo, tmp_path):
    Path("own.py").write_text(
        "import deltaspeech as ds\n"
        "def recipe(data, out, settings, jobs, systems):\n"
        "    return ds.compare('train.csv', 'test.csv', systems, out=out, settings=settings)\n"
    )
    with open("train.csv", "a") as manifest:
        manifest.write(f"\n{tmp_path}/absent.wav,one,")
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    command = "run", "own.py", "-o", "out", *QUICK, "--set", "skip_bad=true", "--systems"
    status, _, err = cli(*command, "hmm")
    assert status == 2 and "report.html" in err and "Training" not in err
    assert cli(*command, "hmm,hmm-statics", "--force").status == 0
    Path("out", RECORD).unlink()
    assert cli(*command, "hmm").status == 0
    assert names("out/hyp") == ["hmm.txt"]
    assert "absent.wav" in str(json.loads(Path("out/results.json").read_text())["problems"])
    for name in "report.html", "results.json", "ref.txt", "hyp/hmm.txt":
        text = Path("out", name).read_text()
        assert str(tmp_path) not in text and str(demo[1][0].path.parent) not in text


def test_overlap_is_shared_audio_whatever_its_name():
    shutil.copy("c/a.flac", "copy.flac")
    whole = ds.Utterance("a", Path("c/a.flac"))
    first = replace(whole, id="b", path=Path("copy.flac"), end=0.3)
    assert count_overlapping([first], [whole]) == count_overlapping([whole], [first]) == 1
    assert count_overlapping([replace(whole, start=0.2)], [first]) == 1
    assert count_overlapping([replace(whole, start=0.3)], [first]) == 0
    assert count_overlapping([ds.Utterance("c", Path("c/b.flac"))], [first]) == 0


@pytest.mark.parametrize("corpora", ["train.csv test.csv --dev c", "train.csv --dev train.csv"])
def test_a_development_set_that_overlaps_the_test_set_is_refused(cli, corpora):
    status, _, err = cli("compare", *corpora.split(), "-o", "out")
    assert status == 2 and "overlap the test set" in err and not Path("out").exists()


def test_a_development_set_that_overlaps_the_training_set_is_stated(cli, demo):
    said = "2 of the 2 development utterances overlap the training set"
    assert said in cli("train", "c", "--dev", "c", "-o", "new", *QUICK).err
    settings = {"lm_weight": 14}
    assert said in str(
        ds.compare("c", demo[1][2:4], ["hmm"], dev="c", settings=settings).results["split"]
    )


def test_hmmlearn_is_asked_for_before_any_work(cli, monkeypatch):
    monkeypatch.setattr("deltaspeech.experiment.reference.find_spec", lambda name: None)
    status, _, err = cli("compare", "absent.csv", "--systems", "hmm,hmmlearn", "-o", "out")
    assert status == 2 and "pip install '.[hmmlearn]'" in err
