from pathlib import Path

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.training.sizes import unmet_settings

SAVED = Path(__file__).parent / "saved/0.1.0"  # 9 states of one Gaussian, without context


def unmet(settings, lost=0.0):
    first_pass = ds.load(SAVED / "hmm.model").first_pass
    return list(unmet_settings(ds.Settings.of(settings), first_pass, lost))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mixtures": 32}, "gave 9 Gaussians in 9 states, not 288"),
        ({"gaussians": 500}, "one Gaussian for every 25"),
        ({"gaussians": 2}, "at least one"),
        ({"gaussians": 50, "mixtures": 1}, "takes its place"),
        ({"tied_states": 4}, "have 9 before"),
        ({"tied_states": 40}, "only with context=true"),
        ({"context": True}, "split no state"),
        ({"states": 30}, "left 25.0% of the frames out"),
        ({"lds.mixtures": 4}, "at most 1 in a state"),
    ],
)
def test_a_size_that_was_not_reached_is_explained(settings, message):
    (said,) = unmet(settings, lost=0.25)
    assert message in said


def test_sizes_that_were_reached_or_not_set_need_no_word():
    assert not unmet({}) + unmet({"mixtures": 1, "gaussians": 9, "tied_states": 9, "states": 3})


def test_training_says_how_many_gaussians_it_reached(demo, caplog):
    few = demo[0].filter(lambda each: set(each.words) <= {"one", "six"})
    model = ds.train(few, settings={"mixtures": 32, "states": 3, "lm_weight": 10}, jobs=1)
    sizes = np.diff(model.first_pass.hmm.mixtures.first)
    assert f"gave {sizes.sum()} Gaussians in 9 states, not 288" in caplog.text
    assert "states=3" not in caplog.text


def test_info_shows_a_models_sizes():
    text = ds.info(SAVED / "hmm-statics.model")
    assert f"9 states, 9 Gaussians over 39 columns, {9 * 39 * 2} parameters" in text
    assert f"hmm-statics: {9 * 13 * 2} parameters" in text
