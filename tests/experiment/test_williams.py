import json

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import deltaspeech as ds
from deltaspeech.experiment.williams.data import HeldOut, image_tiles, speech_frames
from deltaspeech.experiment.williams.densities import held_out_densities, sequence_models
from deltaspeech.experiment.williams.examples import worked_examples
from deltaspeech.runtime.inputs import bundled
from deltaspeech.williams.autoregression import ARProcess


def test_every_worked_example_equals_dense_algebra():
    assert max(each.record()["difference"] for each in worked_examples()) < 1e-10


def test_the_recipe_labels_the_demo_synthetic_and_writes_its_results(tmp_path):
    study = ds.run("williams", out=tmp_path, settings={"order": "1"}, jobs=1)
    results = json.loads((tmp_path / "results.json").read_text())
    assert "Synthetic" in results["speech"]["note"] and "Synthetic" in str(study)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"ring", "plane", "speech", "image"}
    for table in results["speech"], results["image"]:
        independent, *others = table["models"]
        assert all(row["interval"][0] > independent["interval"][1] for row in others)


def test_the_table_finds_the_entropy_of_a_process_that_experts_cannot_match():
    process = ARProcess([1.2, -0.7], 1.0)
    data = [process.sample(300, seed) for seed in range(60)]
    table = held_out_densities(
        HeldOut(data[:30], data[30:], np.arange(30), ""), sequence_models(2, 1), "frame"
    )
    rows = {row["model"]: row for row in table["models"] if row["order"] == 2}
    assert rows["AR"]["log_density"] == pytest.approx(-stats.norm.entropy(), abs=0.03)
    assert rows["experts"]["gain_interval"][1] < 0


def test_a_folder_of_audio_needs_no_transcripts():
    held = speech_frames(bundled("data") / "demo" / "test", jobs=1)
    assert (len(held.train), len(held.test)) == (96, 24)
    assert np.allclose(np.concatenate(held.train).std(axis=0), 1)
    assert "may have been seen" in held.note


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_images_of_any_mode_give_their_grey_levels(tmp_path, mode):
    grey = np.random.default_rng(0).integers(0, 256, (130, 200), np.uint8)
    Image.fromarray(grey).convert(mode).save(tmp_path / "a.png")
    held = image_tiles(tmp_path / "a.png")
    assert abs(held.train[0] - grey[:64, :64]).max() < 0.501
    assert abs(held.test[0] - grey[:64, 64:128]).max() < 0.501


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"systems": ["hmm"]}, "no use for systems"),
        ({"settings": {"states": "3"}}, "no use for states"),
        ({"settings": {"order": "99"}}, "from 1 to 8"),
        ({"settings": {"image": __file__}}, "cannot be read as an image"),
        ({"settings": {"pattern": "{speaker}/*.wav"}}, "needs --data"),
        ({"data": bundled("data") / "demo/test/f2_00.flac"}, "too few"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.run("williams", out=tmp_path, **options)
    assert not list(tmp_path.iterdir())
