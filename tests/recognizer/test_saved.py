"""Model files written by each version; saved/make.py makes them."""

import json
import runpy
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS
from deltaspeech.trellis.tree_graphs import TreeGraph

SAVED = Path(__file__).parent / "saved"
output = runpy.run_path(str(SAVED / "make.py"))["output"]


def test_this_version_has_a_saved_model_of_every_system():
    assert {path.stem for path in (SAVED / ds.__version__).glob("*.model")} == set(SYSTEMS)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_opens_and_gives_the_words_and_scores_that_it_gave(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    recognizer = ds.load(path)
    for clip, (text, score) in expected.items():
        assert output(recognizer, ds.fetch("demo") / clip) == (text, pytest.approx(score, rel=1e-3))


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_system_hears_the_same_through_a_tree_as_through_a_compiled_graph(system, tmp_path):
    """The longer model's further n-grams are only what backing off would give."""
    unigrams = "\\1-grams:\n-0.4 one\n-0.6 six\n-0.5 </s>\n"
    longer = "\\2-grams:\n-0.6 one six\n\\3-grams:\n-0.4 one six one\n"
    saved, found = ds.load(SAVED / ds.__version__ / f"{system}.model"), []
    clip = min(json.loads((SAVED / ds.__version__ / "expected.json").read_text())[system])
    for counts, more in ("", ""), ("ngram 2=1\nngram 3=1\n", longer):
        (lm := tmp_path / "lm").write_text(f"\\data\\\nngram 1=3\n{counts}{unigrams}{more}\\end\\")
        recognizer = saved.using(lm=lm)
        assert isinstance(recognizer.first_pass.graphs, TreeGraph) == bool(more)
        found += recognizer.transcribe(ds.fetch("demo") / clip, jobs=1)
    compiled, tree = found
    assert compiled.text and (tree.text, tree.words) == (compiled.text, compiled.words)
    assert tree.confidence == pytest.approx(compiled.confidence, abs=1e-4)
