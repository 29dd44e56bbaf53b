import csv
import json
import logging
import re
import shutil

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.experiment.grid import folder_name, grid_of
from deltaspeech.experiment.sweep_summary import averaged, panels, with_best

FIXED = {"lm_weight": 10, "adapt": False, "mixtures": 1}
RECIPE = """
import deltaspeech as ds

def recipe(data=None, size="30", systems=("hmm",), settings=None, **options):
    if not size.isdecimal():
        raise ds.InputError("size: expected a number")
    train = ds.Corpus.load(ds.fetch("demo") / "train.csv")[::4]
    settings = {"lm_weight": 10, "adapt": False} | settings
    return ds.compare(train[: int(size)], train[-3:], systems, settings=settings, **options)
"""


@pytest.fixture(scope="module")
def data(demo):
    return demo[0][::3], demo[1][:6]


@pytest.fixture(scope="module")
def noises(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noises")
    soundfile.write(folder / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 16_000), 16_000)
    return folder


@pytest.fixture(scope="module")
def finished(data, noises, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    vary = {"snr": ["clean", -5]}
    return ds.compare(*data, ["hmm-statics"], out=out, settings=FIXED, vary=vary, noise=noises), out


@pytest.fixture
def progress(caplog):
    caplog.set_level(logging.INFO, "deltaspeech")
    return caplog


def test_the_table_has_each_points_results_and_the_report_draws_them(finished):
    sweep, out = finished
    with open(out / "sweep.csv", newline="") as file:
        clean, noisy = rows = list(csv.DictReader(file))
    assert [row["snr"] for row in rows] == ["clean", "-5"]
    for row in rows:
        own = json.loads((out / row["folder"] / "results.json").read_text())["systems"]
        for column in "errors", "tokens", "parameters":
            assert int(row[column]) == own[row["system"]][column]
        ordered = [float(row[c]) for c in ("density_low", "log_density_statics", "density_high")]
        assert ordered == sorted(set(ordered))
    assert int(noisy["errors"]) > int(clean["errors"])
    assert json.loads((out / "sweep.json").read_text()) == sweep.results
    page = (out / "report.html").read_text()
    drawn = re.findall(r'<figure id="(.*?)"', page)
    assert drawn == ["errors-1-1", "density-1-1", "errors-2-1", "density-2-1"]
    assert all((out / "figures" / f"{name}.svg").is_file() for name in drawn)
    assert 'href="snr%3D-5/report.html"' in page


def test_a_point_equals_the_comparison_alone_and_shared_stages_run_once(data, noises, progress):
    def untimed(comparison):
        rows = comparison.systems.items()
        return comparison.results | {
            "systems": {s: {k: v for k, v in row.items() if "seconds" not in k} for s, row in rows}
        }

    vary = {"snr": ["clean", 0], "train_fraction": [0.6, 1]}
    sweep = ds.compare(*data, ["hmm"], settings=FIXED, vary=vary, noise=noises, jobs=2)
    assert progress.text.count("Training hmm") == 2
    alone = ds.compare(*data, ["hmm"], settings=FIXED, jobs=1)
    assert untimed(sweep.points[1].comparison) == untimed(alone)
    settings = FIXED | sweep.points[2].values
    alone = ds.compare(*data, ["hmm"], settings=settings, noise=noises, jobs=1)
    assert untimed(sweep.points[2].comparison) == untimed(alone)
    assert sweep.points[2].comparison.hypotheses == alone.hypotheses


def test_a_sweep_resumes_keeps_changed_files_and_removes_outdated_points(
    finished, data, noises, tmp_path, progress
):
    out = shutil.copytree(finished[1], tmp_path / "copy")

    def again():
        vary = {"snr": [-5]}
        ds.compare(*data, ["hmm-statics"], out=out, settings=FIXED, vary=vary, noise=noises)

    (out / "snr=-5" / "ref.txt").write_text("mine")
    with pytest.raises(ds.InputError, match=r"ref\.txt: has been changed"):
        again()
    assert "Point" not in progress.text
    (out / "snr=-5" / "ref.txt").unlink()
    again()
    assert "Training" not in progress.text and "Testing" not in progress.text
    assert [each.name for each in out.glob("snr=*")] == ["snr=-5"]


def test_development_errors_are_those_of_the_development_set(data):
    (train, test), vary = data, {"word_bonus": [-5000, 0]}
    dev, train = train[:4], train[4:]
    sweep = ds.compare(train, test, ["hmm"], dev=dev, settings=FIXED, vary=vary)
    tested = ds.compare(train, dev, ["hmm"], settings=FIXED | {"word_bonus": -5000}).systems["hmm"]
    first = sweep.rows[0]
    assert (first["dev_errors"], first["dev_tokens"]) == (tested["errors"], tested["tokens"])
    assert "hmm is best on development data at word_bonus=0" in repr(sweep)
    held_out = ds.compare(train, test, ["hmm"], settings=FIXED, vary=vary).rows
    assert held_out[0]["dev_errors"] > held_out[1]["dev_errors"]


def test_the_best_point_goes_by_the_mean_development_rate_for_each_condition():
    dev = {(1, 0): 0.1, (1, 1): 0.5, (2, 0): 0.2, (2, 1): 0.2, (4, 0): 0.2, (4, 1): 0.2}
    rows = [
        {"values": {"mixtures": size, "seed": seed, "snr": snr}, "system": "hmm", "folder": ""}
        | {"dev_error_rate": rate, "error_rate": size + seed, "parameters": 10 - size}
        for (size, seed), rate in dev.items()
        for snr in range(10)
    ]
    keys = ["mixtures", "seed", "snr"]
    averages = with_best(averaged(rows, keys), ["mixtures"])
    best = [(row["values"], row["error_rate"]) for row in averages if row["best"]]
    assert best == [({"mixtures": 4, "snr": snr}, 4.5) for snr in range(10)]
    drawn = list(panels({"keys": keys, "choices": ["mixtures"], "averages": averages}))
    assert [each.key for each in drawn] == ["mixtures"] * 8 + ["snr"] * 3 + ["parameters"] * 8
    assert (drawn[0].held, drawn[7].held) == ({"snr": 0}, {"snr": 9})


def test_run_varies_a_recipes_own_settings_and_checks_them_first(cli, tmp_path):
    (recipe := tmp_path / "mine.py").write_text(RECIPE)
    command = "run", recipe, "-o", tmp_path / "out", "--vary", "seed=3"
    status, _, err = cli(*command, "--vary", "size=20,many")
    assert (status, "size: expected" in err, (tmp_path / "out").exists()) == (2, True, False)
    assert cli(*command, "--vary", "size=20,30").status == 0
    for size in 20, 30:
        results = json.loads((tmp_path / f"out/seed=3,size={size}/results.json").read_text())
        assert results["seed"] == 3 and f"Trained on {size} " in results["split"]
    recipe.write_text("def recipe(data, out, settings, jobs): pass")
    assert "must take **options" in cli(*command).err
    recipe.write_text("def recipe(size=1, **options): pass")
    assert "pass them on to ds.compare" in cli(*command, "--vary", "size=1,2").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary mixtures=1,0", "mixtures: expected a whole number"),
        ("--vary mixturez=1", "did you mean mixtures"),
        ("--vary mixtures", "expected key=A,B,C"),
        ("--vary mixtures=1,", "lacks a value"),
        ("--vary mixtures=1,01", "the value 1 twice"),
        ("--vary seed=1 --vary seed=2", "given twice"),
        ("--vary windows=[[1],[1,0,-1]", "unclosed"),
        ("--vary train_fraction=1,1.5", "train_fraction: expected"),
        ("--vary train_fraction=1,0.001", "leaves none"),
        ("--vary snr=5", "needs --noise"),
        ("--vary snr=loud", "or the word clean"),
        ("--noise NOISES", "say how loud"),
        ("--vary mel.high_hz=3000,90000", "mel.high_hz=90000"),
        ("--vary combine=hmm,nothing --systems combined", "'nothing' is not"),
    ],
)
def test_bad_values_are_refused_before_any_work(
    cli, data, noises, write_manifest, tmp_path, options, message
):
    corpus, out = write_manifest(tmp_path / "all.csv", data[0]), tmp_path / "out"
    options = [noises if each == "NOISES" else each for each in options.split()]
    status, _, err = cli("compare", corpus, "-o", out, "--systems", "hmm", *options)
    assert status == 2 and message in err and not out.exists()


def test_values_may_hold_commas_and_still_name_a_folder():
    grid = grid_of({"combine": '"hmm,lds", hmm', "windows": 'hts,{"filters":[[1],[1,0,-1]]}'})
    assert grid == {"combine": ["hmm,lds", "hmm"], "windows": ["hts", '{"filters":[[1],[1,0,-1]]}']}
    values = "../up", "a:b", ds.Windows.splice(5), ds.Windows.splice(6)
    names = {folder_name({"my:Model.key": each}) for each in values}
    assert len(names) == 4 and all(re.fullmatch(r"[\w%=.-]{1,120}", each) for each in names)


def test_a_sweep_may_have_a_thousand_points_and_no_more():
    assert len(grid_of({"seed": range(1000)})["seed"]) == 1000
    for vary in {"seed": range(10**12)}, {"seed": range(501), "states": [3, 4]}:
        with pytest.raises(ds.InputError, match="limit of 1,000"):
            grid_of(vary)
