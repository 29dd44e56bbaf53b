"""The real program, stopped by a signal or a full disk at a chosen step, and then run again."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.runtime.record import RECORD

# The fault strikes at the count-th call of the function that `step` names.
PROGRAM = """
import importlib, itertools, os, resource, signal, sys
from deltaspeech.cli import main

fault, step, count = sys.argv[1:4]
del sys.argv[1:4]
module, name = step.rsplit(".", 1)
module = importlib.import_module(module)
original, calls = getattr(module, name), itertools.count(1)

def faulty(*arguments):
    counts = not any(name in str(arguments) for name in (".nbi", ".nbc", "-outputs.json"))
    if counts and next(calls) == int(count):
        if fault == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        else:
            os.kill(os.getpid(), getattr(signal, fault))
    return original(*arguments)

setattr(module, name, faulty)
importlib.import_module("deltaspeech.runtime.shards")._MEMORY = 0  # as for a large corpus
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
MESSAGES = {"SIGINT": "interrupted", "SIGTERM": "interrupted", "full": "File too large"}
TRAIN = "train", "../train.csv", "-o", "model", "--system", "arhmm", "--set", "lm_weight=10"
COMPARE = "compare", "../train.csv", "../test.csv", "--out", ".", "--systems", "hmm", *TRAIN[-2:]
FEATURES = "features", "../test.csv", "-o"


@pytest.fixture(scope="module")
def root(tmp_path_factory, demo, write_manifest):
    root = tmp_path_factory.mktemp("faults")
    write_manifest(root / "train.csv", demo[0][:50])
    write_manifest(root / "test.csv", demo[1][:20])
    return root


@pytest.fixture
def start(root, tmp_path):
    """Start the program in a folder of this test's own, with `tmp_path` as its temporary one."""
    (folder := root / tmp_path.name).mkdir()
    paths = {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(ds.__file__).parents[1])}

    def run(command, *fault):
        program = ["-c", PROGRAM, *map(str, fault)] if fault else ["-m", "deltaspeech"]
        return subprocess.Popen(
            [sys.executable, "-B", *program, *command], cwd=folder, env=os.environ | paths,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
        )  # fmt: skip

    run.folder = folder
    return run


def finish(process):
    notes = process.communicate()[1]
    return process.returncode, notes


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.name: path.read_bytes() for path in files}


def strike(start, command, fault, step, count):
    status, notes = finish(start(command, fault, step, count))
    if fault == "SIGKILL":
        assert status == -9
    else:
        assert status == 1 and "Traceback" not in notes, notes
        assert MESSAGES[fault] in notes.splitlines()[-1]
        assert not list(start.folder.rglob("*.partial"))
    return notes


@pytest.fixture(scope="module")
def model(root):
    ds.train(root / "train.csv", "arhmm", out=root / "model", settings={"lm_weight": 10})
    return (root / "model").read_bytes()


@pytest.mark.parametrize(
    ("fault", "step", "count", "resumes"),
    [
        ("SIGINT", "pickle.load", 30, False),  # in a thread, during Baum-Welch
        ("SIGTERM", "os.replace", 2, True),  # with the second stage written, but not in place
        ("SIGKILL", "os.replace", 2, True),
        ("SIGKILL", "os.replace", 4, True),  # the same, for the model
        ("full", "pickle.load", 1, False),  # at a shard
        ("full", "deltaspeech.recognizer.recognizer.write_tree", 1, True),
    ],
)
def test_training_resumes_to_the_same_model(
    start, model, demo_model, tmp_path, fault, step, count, resumes
):
    (start.folder / "model").write_bytes(old := demo_model.read_bytes())
    notes = strike(start, TRAIN, fault, step, count)
    assert fault != "full" or ("model: " if resumes else "TMPDIR") in notes.splitlines()[-1]
    assert (start.folder / "model").read_bytes() == old
    assert bool(os.listdir(tmp_path)) == (fault == "SIGKILL")
    status, notes = finish(start(TRAIN))
    assert status == 0 and ("Training hmm" not in notes) == resumes
    assert contents(start.folder) == {"model": model}
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("fault", "step", "count"),
    [("SIGKILL", "os.replace", 5), ("full", "deltaspeech.experiment.comparison.write_text", 1)],
)
def test_a_comparison_has_no_results_until_they_are_whole(start, fault, step, count):
    strike(start, COMPARE, fault, step, count)
    assert not (start.folder / "results.json").exists()
    status, notes = finish(start(COMPARE))
    assert status == 0 and "Training" not in notes and "Testing" not in notes
    assert json.loads((start.folder / "results.json").read_text())["systems"]["hmm"]["tokens"]
    assert not list(start.folder.rglob("*.partial"))


@pytest.mark.parametrize("out", ["feats", "feats.ark"])
@pytest.mark.parametrize("fault", ["SIGINT", "SIGKILL", "full"])
def test_stopped_feature_extraction_leaves_the_old_features(start, fault, out):
    assert finish(start([*FEATURES, out]))[0] == 0
    old = contents(start.folder)
    step = "deltaspeech.extraction.encoder.with_deltas"
    strike(start, [*FEATURES, out, "--preset", "htk"], fault, step, 10)
    assert old.items() <= contents(start.folder).items()
    if fault == "SIGKILL":
        assert finish(start([*FEATURES, out]))[0] == 0
    assert contents(start.folder) == old


def test_a_run_killed_while_swapping_is_mended_by_the_next(start):
    assert finish(start([*FEATURES, "feats"]))[0] == 0
    old = contents(start.folder)
    strike(start, [*FEATURES, "feats", "--preset", "htk"], "SIGKILL", "os.replace", 3)
    mixed = contents(start.folder)
    assert sum(mixed[name] != old[name] for name in old) == 2
    assert finish(start([*FEATURES, "feats"]))[0] == 0
    assert contents(start.folder) == old


def test_two_runs_at_once_share_their_stages_and_their_output(start, model):
    for process in [start(TRAIN), start(TRAIN)]:
        status, notes = finish(process)
        assert status == 0, notes
    assert contents(start.folder) == {"model": model}


def test_a_damaged_stage_is_done_again(start, model):
    strike(start, TRAIN, "SIGKILL", "os.replace", 2)
    (stage,) = start.folder.rglob("*.stage")
    stage.write_bytes(stage.read_bytes()[:-50])
    status, notes = finish(start(TRAIN))
    assert status == 0 and "doing that stage again" in notes
    assert contents(start.folder) == {"model": model}


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "deltaspeech", "--help"]
    found = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "recognize" in found.stdout and "numpy" not in found.stderr
