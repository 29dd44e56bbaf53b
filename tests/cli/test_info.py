import numpy as np

import deltaspeech as ds


def test_each_kind_of_input_is_described(cli, demo_model, tmp_path):
    clip = ds.fetch("demo") / "test/f2_04.flac"
    for name in "a.htk", "a.ark":
        ds.write_features(clip, tmp_path / name, "htk")
    for path, phrases in {
        clip: ["FLAC", "8000 Hz, mono"],
        tmp_path / "a.htk": ["39 columns", "13 statics", "MFCC_0_D_A", "every 10 ms"],
        tmp_path / "a.ark": ["13 statics", "1 matrix: f2_04"],
        ds.fetch("demo") / "test.csv": ["120 utterances", "8 speakers", "120 at 8000 Hz"],
        demo_model: ["system hmm", "audio at 8000 Hz or more"],
    }.items():
        status, out, _ = cli("info", path)
        assert status == 0 and all(phrase in out for phrase in phrases), out


def test_bad_inputs_are_listed_after_the_good(cli, tmp_path):
    np.save(tmp_path / "good.npy", np.ones((5, 2)))
    (tmp_path / "bad.model").write_text("no")
    status, out, err = cli("info", *(tmp_path / n for n in ("bad.model", "good.npy", "gone.wav")))
    assert status == 2 and "5 frames" in out and "bad.model" in err and "gone.wav" in err
