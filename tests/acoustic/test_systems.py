import json
import re
import sys
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "own-model.md"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The manual's example, as a module in the current folder."""
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(code, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("mine", None)


def test_models_written_outside_the_package_join_the_table(mine, cli, demo, write_manifest):
    train, test = (write_manifest(Path(f"{i}.csv"), part) for i, part in enumerate(demo))
    systems = ["mine:OneGaussian", "mine:Lingering"]
    status, out, err = cli(
        "compare", train, test, "--out", "out", "--systems", ",".join(["hmm", *systems]),
        "--set", "lm_weight=6", "--set", "mine:Lingering.memory=0.7",
    )  # fmt: skip
    assert status == 0, err
    rows = json.loads(Path("out/results.json").read_text())["systems"]
    for system in systems:
        assert system in out
        assert rows[system]["error_rate"] < 0.5 and rows[system]["density_over"] == "statics"
    plain, lingering = (rows[system]["log_density_per_frame"] for system in systems)
    assert lingering > plain + 1


def test_a_saved_outside_model_loads_only_once_its_module_is_imported(mine, demo):
    settings = {"lm_weight": 6, "mine:Lingering.memory": 0.7}
    trained = ds.train(demo[0][:40], "mine:Lingering", out="model", settings=settings)
    assert ds.load("model").model.memory == trained.model.memory == 0.7
    del sys.modules["mine"]
    with pytest.raises(ds.InputError, match="import that model class"):
        ds.load("model")
    command = ["recognize", "model", str(demo[1][0].path), "--jobs", "1"]
    for more, status in ([], 2), (["--module", "absent"], 2), (["--module", "mine"], 0):
        assert "mine" not in sys.modules
        with pytest.raises(SystemExit) as stopped:
            main(command + more)
        assert stopped.value.code == status
