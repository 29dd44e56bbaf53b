import runpy
from pathlib import Path

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS
from deltaspeech.runtime.parsing import rules_of
from deltaspeech.training.named_windows import WINDOWS
from deltaspeech.training.settings import system_rules
from deltaspeech.trellis.options import SearchOptions

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_pages_show_the_committed_results():
    tables = runpy.run_path(str(DOCS / "tables.py"))
    for page in tables["PAGES"]:
        text = page.read_text(encoding="utf-8")
        assert "<!-- results:" in text
        assert tables["filled"](page) == text, "run python docs/tables.py"


def test_every_setting_is_described():
    text = (DOCS / "settings.md").read_text() + (DOCS / "dynamics.md").read_text()
    names = [*rules_of(ds.Settings), *(f"search.{key}" for key in rules_of(SearchOptions))]
    names += [*WINDOWS, *(name for system in SYSTEMS for name in system_rules(system))]
    assert [name for name in names if f"{name}`" not in text] == []
