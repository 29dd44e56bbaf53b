"""Output names, and feature sets whose replacement was interrupted."""

import os
import shutil
from itertools import count

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.runtime.outputs import Outputs

NAMES = "one/a", "one/b", "two/c"


@pytest.fixture
def recordings(tmp_path):
    for name in NAMES:
        path = tmp_path / "audio" / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 2000), 8000)
    return tmp_path / "audio"


def snapshot_renames(monkeypatch, directory):
    """Copy `directory` after every rename, which gives each state that SIGKILL can leave."""
    snapshots = []
    replace = os.replace

    def replace_and_copy(source, target):
        replace(source, target)
        snapshots.append(shutil.copytree(directory, f"{directory}-{len(snapshots)}"))

    monkeypatch.setattr(os, "replace", replace_and_copy)
    return snapshots


@pytest.mark.parametrize("format", ["npy", "htk", "ark", "npz"])
def test_partly_replaced_set_is_refused_until_rewritten(tmp_path, monkeypatch, recordings, format):
    out = tmp_path / "features"
    paths = ds.write_features(recordings, out, "kaldi", format, jobs=1)
    read = ds.read_feature_archive if format in ("ark", "npz") else ds.read_features
    with monkeypatch.context() as patch:
        snapshots = snapshot_renames(patch, out)
        ds.write_features(recordings, out, "htk", format, jobs=1)
    assert len(snapshots) > 3
    for index, snapshot in enumerate(snapshots[:-1]):
        copies = [snapshot / path.relative_to(out) for path in paths]
        link = tmp_path / f"link{index}.{format}"
        link.symlink_to(copies[0])
        for path in *copies, link:
            with pytest.raises(ds.InputError, match=f"{path.name}: .* was interrupted"):
                read(path)
        with pytest.raises(ds.InputError, match="was interrupted"):
            ds.Corpus.load(copies[0] if format in ("ark", "npz") else snapshot)
        ds.write_features(recordings, snapshot, "htk", format, jobs=1)
        for path, copy in zip(paths, copies):
            np.testing.assert_equal(read(copy), read(path))


def test_other_output_in_the_directory_does_not_clear_the_mark(tmp_path, monkeypatch, recordings):
    with monkeypatch.context() as patch:
        snapshots = snapshot_renames(patch, tmp_path / "features")
        ds.write_features(recordings, tmp_path / "features", jobs=1)
    (other,) = ds.write_features(recordings / "one/a.wav", f"{snapshots[1]}/other.npy", jobs=1)
    assert ds.read_features(other).shape[1] == 39
    with pytest.raises(ds.InputError, match="was interrupted"):
        ds.read_features(f"{snapshots[1]}/one/a.npy")


@pytest.mark.parametrize("step", range(6))
def test_keyboard_interrupt_leaves_a_readable_set(tmp_path, monkeypatch, recordings, step):
    paths = ds.write_features(recordings, tmp_path / "features", jobs=1)
    replace = os.replace
    call_indices = count()

    def replace_and_interrupt(source, target):
        replace(source, target)
        if next(call_indices) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", replace_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        ds.write_features(recordings, tmp_path / "features", "htk", jobs=1)
    assert len({ds.read_features(path).tobytes() for path in paths}) == 1


@pytest.mark.parametrize(
    ("source", "name"), [("", "x.parquet"), ("", "x.HDF5"), ("one/a.wav", "x.xyz")]
)
def test_unknown_feature_extension_is_refused(tmp_path, recordings, source, name):
    with pytest.raises(ds.InputError, match="features are not written as"):
        ds.write_features(recordings / source, tmp_path / name, jobs=1)
    (tmp_path / name).mkdir()
    assert ds.write_features(recordings / source, tmp_path / name, jobs=1)[0].name == "a.npy"


@pytest.mark.parametrize(
    ("source", "name"), [("", "mfcc.train"), ("one/a.wav", "mfcc.v2"), ("one/a.wav", "run0.5")]
)
def test_directory_name_may_contain_a_dot(tmp_path, recordings, source, name):
    ds.write_features(recordings / source, tmp_path / name, jobs=1)
    assert (tmp_path / name / "features.json").is_file()


@pytest.mark.parametrize("name", ["a.srt", "a.TextGrid", "results.csv"])
def test_output_directory_is_not_named_like_a_file(tmp_path, name):
    with pytest.raises(ds.InputError, match="the output is a directory"):
        Outputs(tmp_path / name, "alignments", [tmp_path / name / "scores.jsonl"])
