import numpy as np
import pytest
import soundfile

import deltaspeech as ds

TEXT = "seven two nine"


@pytest.mark.parametrize("flags", [[], ["--no-trajectory"], ["--global-variance"]])
def test_a_model_recognises_what_it_speaks(cli, demo_model, tmp_path, flags):
    status, _, err = cli("generate", demo_model, TEXT, "-o", tmp_path / "a.wav", *flags)
    assert status == 0, err
    assert ds.load(demo_model).recognize(tmp_path / "a.wav") == TEXT
    assert abs(soundfile.read(tmp_path / "a.wav")[0]).max() == pytest.approx(0.5, abs=1e-3)


def test_the_trajectory_is_smoother_than_the_steps_and_global_variance_widens_it(demo_model):
    smooth, steps, wide = (
        ds.mfcc(ds.speak(demo_model, TEXT, **options), 8000)[:, 1:]
        for options in ({}, {"trajectory": False}, {"global_variance": True})
    )
    assert np.mean(np.diff(smooth, axis=0) ** 2) < np.mean(np.diff(steps, axis=0) ** 2)
    assert wide.var(0).sum() > 1.1 * smooth.var(0).sum()


def test_unknown_words_no_words_and_a_users_file_are_refused(cli, demo_model, tmp_path):
    (mine := tmp_path / "mine.wav").write_text("mine")
    for text, out, cause in [
        ("eleven", tmp_path / "a.wav", "eleven"), (" ", tmp_path / "a.wav", "no words"),
        ("one", mine, "no record"), ("one", demo_model, "inputs"),
    ]:  # fmt: skip
        status, _, err = cli("generate", demo_model, text, "-o", out)
        assert status == 2 and cause in err
    assert mine.read_text() == "mine" and not (tmp_path / "a.wav").exists()
