"""An edited model file is refused with its cause, or else can be used without a crash."""

import itertools
import runpy
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.acoustic.algorithms.tying import LEAF, Tying

SAVED = Path(__file__).parent / "saved/0.1.0"
edits = runpy.run_path(str(Path(__file__).with_name("edits.py")))["edits"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.model")), ids=lambda path: path.stem)
def test_an_unedited_model_passes(path):
    assert ds.load(path).system == path.stem


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("system", "part"),
    [("hmm", "first_pass"), ("hmm", "weights")]
    + [(system, "model") for system in ("trajectory", "arhmm", "lds", "hmm+sat", "combined")],
)
def test_an_edited_model_is_refused_or_recognises(demo, tmp_path, system, part):
    """Every seventh edit, which meets each kind of damage and each field."""
    for name, write in itertools.islice(edits(SAVED / f"{system}.model", part), 0, None, 7):
        try:
            recognizer = ds.load(write(tmp_path / "edited.model"))
        except ds.InputError as error:
            assert "edited.model" in str(error)
            continue
        assert not name.endswith(("nan", "=inf", "text", "deeper", "scalar", "swapped")), name
        with suppress(ds.InputError):
            recognizer.recognize(demo[1][0].path)


@pytest.mark.parametrize(
    ("system", "part", "edit", "cause"),
    [
        ("hmm", "first_pass", "first_pass.hmm.mixtures.first: last=1000", "Mixtures.weights"),
        ("hmm", "first_pass", "first_pass.stay: shorter", r"FirstPass.stay.*\(9,\).*\(8,\)"),
        ("hmm", "first_pass", "first_pass.grammar.word: last=2", "Grammar.word"),
        ("hmm", "first_pass", "first_pass.grammar.target: all=0", "backing off"),
        ("hmm", "first_pass", "first_pass.passes: 1000000000000", "FirstPass.passes"),
        ("hmm", "model", "model.mixtures.variances: first=-1", "Mixtures.variances"),
        ("lds", "model", "model.noises: first=-1", "positive definite"),
    ],
)
def test_the_message_names_the_field(tmp_path, system, part, edit, cause):
    write = dict(edits(SAVED / f"{system}.model", part))[edit]
    with pytest.raises(ds.InputError, match=f"altered or damaged.*{cause}"):
        ds.load(write(tmp_path / "edited.model"))


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [("child", 2, 2), ("child", 4, 4), ("child", 2, LEAF), ("root", 7, 0), ("question", 2, 1)],
)
def test_trees_with_loops_or_loose_ends_are_refused(field, place, value):
    zeros, child = np.zeros(8, np.int64), np.array([LEAF, LEAF, 4, LEAF, 6, LEAF, LEAF, LEAF])
    root = np.array([0, 1, 2, 3, 2, 2, 2, 2])
    tying = Tying(np.array([0, 2, 4]), root, child, zeros, zeros, np.ones((1, 4), bool))
    assert tying.check_stored(2) == 6
    edited = getattr(tying, field).copy()
    edited[place] = value
    with pytest.raises(ds.InputError, match=field):
        replace(tying, **{field: edited}).check_stored(2)
