import importlib
import sys

import pytest

from deltaspeech.runtime.sources import find_imported_modules

STATEMENTS = [
    "import {0}.inner.leaf",
    "from {0}.inner import leaf",
    "from {0}.inner.leaf import (\n    VALUE,\n)",
    "from .inner import leaf",
    "from . import inner",
    "def first():\n    pass\n\n\ndef second():\n    if True:\n        from .inner import leaf",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_every_form_of_import_is_followed(statement, tmp_path, monkeypatch):
    package = f"package_{STATEMENTS.index(statement)}"
    (inner := tmp_path / package / "inner").mkdir(parents=True)
    (inner / "__init__.py").write_text("from .leaf import VALUE\n")
    (inner / "leaf.py").write_text("import json\n\nVALUE = 1\n")
    (inner.parent / "unused.py").write_text("")
    (inner.parent / "top.py").write_text(statement.format(package) + "\n\n\nclass Last: ...\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    modules = find_imported_modules(importlib.import_module(f"{package}.top").__name__)
    assert modules[f"{package}.inner.leaf"].libraries == {"json"}
    assert f"{package}.unused" not in modules
