import json
import zipfile
from dataclasses import fields
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS, model_class
from deltaspeech.recognizer import model_file

RELEASED = Path(__file__).parent / "saved" / "0.1.0" / "trajectory.model"


def index_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("index.json"))


@pytest.mark.parametrize("name", model_file._LAYOUTS)
def test_a_layout_stores_every_field_of_its_class(name):
    _, kind, stored = model_file._layout_named(name)
    own = getattr(kind, "_fields", None) or [each.name for each in fields(kind)]
    assert sorted(stored.values()) == sorted(own)


def test_every_system_has_a_layout():
    assert all(model_file._layout_of(model_class(name)) for name in SYSTEMS)


def test_a_released_file_is_migrated_and_saved_again_under_its_released_names(tmp_path):
    ds.load(RELEASED).save(tmp_path / "again.model")
    old, new = index_of(RELEASED), index_of(tmp_path / "again.model")
    assert (old["version"], new["version"]) == (1, 4)
    assert new["value"]["fields"]["first_pass"]["fields"]["noise"]["type"] == "Mixtures"
    for path in ["model"], ["first_pass", "effort"]:
        before, after = old["value"], new["value"]
        for name in path:
            before, after = before["fields"][name], after["fields"][name]
        assert before["type"] == after["type"] and before["fields"].keys() <= after["fields"].keys()


def test_a_version_2_grammar_stays_the_plain_graph_that_it_was(tmp_path):
    path = RELEASED.parents[1] / "0.2.0" / "hmm.model"
    ds.load(path).save(tmp_path / "again.model")
    old, new = index_of(path), index_of(tmp_path / "again.model")
    assert (old["version"], new["version"]) == (2, 4)
    before, after = (each["value"]["fields"]["first_pass"]["fields"] for each in (old, new))
    assert before["grammar"] == after["grammar"] and after["grammar"]["type"] == "Grammar"
