import json
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import deltaspeech as ds
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.formats.features import read_stored
from deltaspeech.frontend import audio
from deltaspeech.frontend.extract import features
from deltaspeech.frontend.noise import Coloured


@pytest.fixture
def clip(tmp_path):
    rng = np.random.default_rng(0)

    def write(name, rate=8000):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, rng.uniform(-0.5, 0.5, rate // 4), rate)
        return path

    return write


def test_one_file_goes_to_the_array_named(cli, clip, tmp_path):
    path = clip("a.wav")
    assert cli("features", path, "-o", tmp_path / "x.npy").status == 0
    assert_array_equal(np.load(tmp_path / "x.npy"), features(path))


def test_no_output_overwrites_another(cli, clip, tmp_path):
    names = {
        "a/x.wav": "a/x",
        "b/x.wav": "b/x.wav",
        "b/x.flac": "b/x.flac",
        "b/я 1.2.WAV": "b/я 1.2",
    }
    paths = [clip(name) for name in names]
    for out, inputs in ("files", paths), ("folder", [tmp_path / "in"]):
        assert cli("features", *inputs, "-o", tmp_path / out).status == 0
        for path, name in zip(paths, names.values()):
            assert_array_equal(np.load(tmp_path / out / f"{name}.npy"), features(path))


def test_a_batch_goes_on_past_bad_files_and_lists_them(cli, clip, tmp_path):
    good = clip("good.wav")
    (bad := good.with_name("bad.wav")).write_text("not audio")
    status, _, err = cli("features", bad, good.with_name("gone.wav"), good, "-o", tmp_path / "out")
    assert status == 2 and "bad.wav: damaged" in err and "gone.wav: No such file" in err
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"good.npy", "features.json"}


def test_mixed_rates_need_one_to_be_chosen(cli, clip, tmp_path):
    command = "features", clip("a.wav"), (wide := clip("b.wav", 16000)), "-o", tmp_path / "out"
    status, _, err = cli(*command)
    assert status == 2 and "--sample-rate 8000" in err and not (tmp_path / "out").exists()
    assert cli(*command, "--sample-rate", 8000).status == 0
    assert_array_equal(np.load(tmp_path / "out/b.npy"), features(wide, 8000))
    assert "upper bands are empty" in cli(*command, "--sample-rate", 16000).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "x.npy"], "there are 2"),
        (["-o", "in/a.wav"], "is a file"),
        (["-o", "out", "--preset", "mine"], "preset"),
        (["-o", "out", "--format", "xls"], "format"),
        (["-o", "out", "--sample-rate", "16"], "sample rate"),
        (["-o", "out", "--jobs", "0"], "jobs"),
        (["-o", "x.npz", "--format", "ark"], "the name says npz"),
        (["-o", "out", "--set", "n_filters=200"], "filters empty"),
        (["-o", "out", "--set", "n_filters=[1]"], "n_filters"),
        (["-o", "out", "--deltas", "-1"], "order"),
        (["-o", "out", "--filters", "[[1, 2]]"], "odd number"),
        (["-o", "out", "--filters", "7"], "lists of numbers"),
    ],
)
def test_bad_usage_writes_nothing(cli, clip, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("features", clip("a.wav"), clip("b.wav"), *options)
    assert status == 2 and message in err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("format", ["npy", "npz", "htk", "ark"])
def test_every_format_reads_back_with_its_settings_beside_it(cli, clip, tmp_path, format):
    paths, out = {"a": clip("a.wav"), "b%20я": clip("b я.wav")}, tmp_path / "out"
    (tmp_path / "in/bad.wav").touch()
    status, _, err = cli(
        "features", tmp_path / "in", "-o", out, "--format", format, "--preset", "htk"
    )
    assert status == 2 and "bad.wav" in err
    if format in ("npz", "ark"):
        found = ds.read_feature_archive(out / f"feats.{format}")
    else:
        found = {name: ds.read_features(out / f"{p.stem}.{format}") for name, p in paths.items()}
    assert found.keys() == paths.keys()
    record = json.loads((out / "features.json").read_text())
    settings = (
        record["sample_rate"],
        ds.MelSettings(**record["mel"]),
        ds.Windows(**record["windows"]),
    )
    for name, path in paths.items():
        assert_array_equal(found[name], features(path, preset="htk"))
        assert_array_equal(found[name], features(path, *settings))


def test_numpy_reads_our_npz(cli, clip, tmp_path):
    path = clip("b/c.wav")
    assert cli("features", clip("a.wav"), path, "-o", tmp_path / "x.npz").status == 0
    with np.load(tmp_path / "x.npz") as arrays:
        assert_array_equal(arrays["b/c"], features(path))


@pytest.mark.skipif(not shutil.which("copy-feats"), reason="needs Kaldi's programs")
def test_kaldi_reads_what_we_write(cli, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = {name: features(clip(f"{name}.wav")) for name in "ab"}
    for format in "ark", "htk":
        assert cli("features", "in", "-o", "out", "--format", format).status == 0
    (tmp_path / "htk.scp").write_text("a out/a.htk\nb out/b.htk\n")
    for source in ["ark,s:out/feats.ark"], ["scp:out/feats.scp"], ["--htk-in", "scp:htk.scp"]:
        subprocess.run(["copy-feats", *source, "ark,t:copy.ark"], check=True)
        copied = ds.read_feature_archive("copy.ark")
        assert copied.keys() == expected.keys()
        for name in expected:
            assert_allclose(copied[name], expected[name], rtol=1e-6)


def test_an_htk_header_tells_the_true_kind_and_hop(cli, clip, tmp_path):
    path, out = clip("a.wav", 22050), tmp_path / "a.htk"
    for options, kind in [
        (["--preset", "htk"], "MFCC_0_D_A"),
        (["--set", "kind=fbank", "--deltas", 0], "FBANK"),
        (["--deltas", 1], "USER_D"),
    ]:
        assert cli("features", path, "-o", out, *options).status == 0
        assert read_stored(out)[1:] == (pytest.approx(220 / 22050, abs=1e-7), kind)


def test_statics_from_elsewhere_are_given_deltas_once(cli, clip, tmp_path):
    np.save(statics := tmp_path / "a.npy", ds.mfcc(path := clip("a.wav")))
    assert cli("features", statics, "-o", tmp_path / "b.ark").status == 0
    assert_array_equal(ds.read_features(tmp_path / "b.ark"), features(path))
    assert "has deltas already" in cli("features", tmp_path / "b.scp", "-o", tmp_path / "c.npy").err
    assert "one of the inputs" in cli("features", statics, "-o", statics).err


def test_a_corpus_is_written_by_id_inside_the_folder(cli, clip, tmp_path):
    samples, _ = soundfile.read(clip("a.wav"))
    soundfile.write(tmp_path / "two.wav", np.column_stack([0 * samples, samples]), 8000)
    (tmp_path / "list.csv").write_text("id,path,start,channel\n../x,two.wav,0.1,1\n")
    assert cli("features", tmp_path / "list.csv", "-o", tmp_path / "out").status == 0
    assert_array_equal(np.load(tmp_path / "out/%2E./x.npy"), features(samples[800:], 8000))
    assert (
        "no channel 2"
        in cli("features", tmp_path / "two.wav", "-o", tmp_path / "x.npy", "--channel", 2).err
    )


def test_an_index_never_replaces_a_list_of_audio(cli, clip, tmp_path):
    (script := tmp_path / "wav.scp").write_text(listed := f"a {clip('a.wav')}\n")
    assert cli("features", script, "-o", tmp_path / "wav.ark").status == 2
    assert script.read_text() == listed
    for _ in range(2):
        assert cli("features", script, "-o", tmp_path / "feats.ark").status == 0


@pytest.mark.parametrize("preset", ["kaldi", "htk", "librosa"])
@pytest.mark.parametrize("rate", [8000, 11025])
def test_a_file_in_blocks_gives_the_features_of_the_whole(tmp_path, monkeypatch, preset, rate):
    fading = np.random.default_rng(0).uniform(-1, 1, 30000) * np.geomspace(1e-6, 1, 30000)
    soundfile.write(tmp_path / "a.wav", fading, 11025, "FLOAT")
    expected = features(audio.resample(fading.astype(np.float32), 11025, rate), rate, preset)
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 997)
    ds.write_features(tmp_path / "a.wav", tmp_path / "a.npy", preset, sample_rate=rate)
    assert_array_equal(np.load(tmp_path / "a.npy"), expected)


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 1 << 14)
    soundfile.write(tmp_path / "a.wav", np.ones(8000 * 600, np.int16), 8000)
    ds.write_features(tmp_path / "a.wav", tmp_path / "a.npy")
    tracemalloc.start()
    ds.write_features(tmp_path / "a.wav", tmp_path / "a.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.npy").stat().st_size / 5


@pytest.mark.parametrize("rate", [None, 4000])
def test_an_utterance_is_written_with_its_distortion(clip, tmp_path, rate):
    (noisy,) = with_noise(ds.Corpus([ds.Utterance("a", clip("a.wav"))]), Coloured(2.0), snr=0)
    soundfile.write(mixed := tmp_path / "mixed.wav", *noisy.read(), "FLOAT")
    (path,) = ds.write_features([noisy], tmp_path / "a.npy", sample_rate=rate)
    assert_array_equal(np.load(path), features(mixed, rate))
    assert abs(np.load(path) - features(noisy.path, rate)).max() > 1
