from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import deltaspeech as ds
from deltaspeech.plots.wording import breadth, contrast, shortened


@pytest.fixture
def axes():
    return Figure().subplots()


def words_in(path):
    return {each.strip() for each in ElementTree.parse(path).getroot().itertext()}


def labels(axes):
    return [each.get_text() for each in axes.get_yticklabels()]


def test_a_tone_lies_at_its_time_and_frequency(axes):
    t = np.arange(16000) / 16000
    ds.plot_spectrogram(axes, 0.5 * np.sin(2 * np.pi * 3000 * t) * (t > 0.75), 16000, start=2)
    image = axes.images[0].get_array()
    assert list(axes.images[0].get_extent()) == [2, 3, 0, 8]
    assert image[:, -10].argmax() / len(image) == pytest.approx(3 / 8, abs=0.01)
    assert (image.max(0) > -2).argmax() / image.shape[1] == pytest.approx(0.75, abs=0.01)


def test_the_trajectory_plot_draws_the_explanations_own_values(axes, demo_model, demo):
    explanation = ds.load(demo_model).explain(demo[1][1].path)
    ds.plot_trajectory(axes, explanation, 2)
    expected = explanation.statics, explanation.means, explanation.trajectory
    for line, values in zip(axes.lines, expected, strict=True):
        assert np.array_equal(line.get_ydata(), values[:, 2])
    top = explanation.trajectory[:, 2] + 2 * explanation.trajectory_variances[:, 2] ** 0.5
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())


def test_only_densities_of_the_statics_are_ranked(axes):
    rows = {"hmm": (5, "augmented"), "hmm+z": (-9, "statics"), "arhmm": (-4, "statics")}
    systems = {k: {"log_density_per_frame": v, "density_over": o} for k, (v, o) in rows.items()}
    ds.plot_densities(axes, {"systems": systems})
    assert labels(axes) == ["arhmm", "hmm+z"]


def test_hundreds_of_speakers_become_the_hardest_and_the_rest(axes):
    ds.plot_speakers(axes, {"hmm": {f"s{i}": (i, 1000) for i in range(300)}})
    assert labels(axes) == [f"s{i}" for i in range(299, 288, -1)] + ["289 others"]
    assert axes.texts[-1].get_text() == "14.4"


def test_thousands_of_confusions_become_the_commonest(axes):
    ds.plot_confusions(axes, {"hmm": Counter({(f"w{i}", ""): i for i in range(5000)})})
    assert labels(axes) == [f"w{i} → ∅" for i in range(4999, 4987, -1)]


def test_long_texts_are_given_as_changes_and_cut_to_their_breadth():
    assert contrast("a x c d e f g", "a b c d e f", "first") == "b → x, ∅ → g"
    assert contrast("a b c d e f", "a b c d e f", "first") == "first"
    assert breadth(shortened("七" * 20, 9)) <= 9


def test_score_draws_the_clip_and_prints_the_same(cli, demo_model, demo, tmp_path):
    clip = demo[1][1]
    drawn = cli("score", demo_model, clip.path, "--plot", tmp_path / "a.svg")
    assert drawn.status == 0 and drawn.out == cli("score", demo_model, clip.path).out
    assert {*clip.words, "kHz", "state means"} <= words_in(tmp_path / "a.svg")


def test_a_clear_winner_is_drawn_with_its_nearest_rivals(demo_model, demo, tmp_path, monkeypatch):
    model, drawn = ds.load(demo_model), []
    clip = next(each for each in demo[1] if len(model.explain_candidates(each)) == 1)
    monkeypatch.setattr("deltaspeech.plots.clips.plot_candidates", lambda _, c: drawn.extend(c))
    best = ds.draw_score(model, clip.path, tmp_path / "a.svg")
    assert drawn[0] is best and len({each.text for each in drawn}) == len(drawn) > 1


@pytest.mark.parametrize("out", ["a.npy", "a.ark", "folder"])
def test_features_draws_what_it_wrote(cli, demo, tmp_path, out):
    (clip := tmp_path / "$x^$ 七.flac").write_bytes(demo[1][0].path.read_bytes())
    done = cli("features", clip, "-o", tmp_path / out, "--deltas", 1, "--plot", tmp_path / "a.svg")
    assert done.status == 0
    words = words_in(tmp_path / "a.svg")
    assert {"kHz", "statics", "deltas"} <= words and "delta-deltas" not in words
    assert any(each.endswith("$x^$ 七.flac") for each in words)


@pytest.mark.parametrize(
    ("count", "name", "cause"), [(2, "a.png", "one recording, not 2"), (1, "a.doc", ".svg, .pdf")]
)
def test_a_plot_that_cannot_be_drawn_is_refused_first(cli, demo, tmp_path, count, name, cause):
    clips = [each.path for each in demo[1][:count]]
    done = cli("features", *clips, "-o", tmp_path / "out", "--plot", tmp_path / name)
    assert done.status == 2 and cause in done.err and not list(tmp_path.iterdir())
