import pytest
from praatio import textgrid

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError

TALK = {"ann": [(5e-05, 1, 'say "да" ! 1'), (2, 3, "sil")], "bo b": [(0.5, 2, "item [2]")]}


@pytest.fixture
def grid(tmp_path_factory):
    """The text of a TextGrid of 6 s as praatio writes it, with a point tier before the others."""

    def text(tiers, form="long_textgrid"):
        made = textgrid.Textgrid(0, 6)
        made.addTier(textgrid.PointTier("events", [(1, "cough")], 0, 6))
        for name, intervals in tiers.items():
            made.addTier(textgrid.IntervalTier(name, intervals, 0, 6))
        made.save(str(path := tmp_path_factory.mktemp("grid") / "a"), form, True)
        return path.read_text(encoding="utf-8")

    return text


def said(corpus):
    return [(each.speaker, each.start, each.end, each.text) for each in corpus]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le"])
def test_a_tier_is_a_speaker_and_a_labelled_interval_an_utterance(lay, grid, form, encoding):
    text = "\ufeff" + grid(TALK, form).replace("\n", "\r\n").rstrip()
    folder = lay({"x/a.wav": 6, "x/a.TextGrid": text.encode(encoding)})
    corpus = Corpus.load(folder)
    assert said(corpus) == [("ann", 5e-05, 1, 'say "да" ! 1'), ("bo b", 0.5, 2, "item [2]")]
    assert [each.id for each in corpus] == ["x/a+ann@0.000", "x/a+bo%20b@0.500"]
    assert corpus.sources == (folder / "x/a.TextGrid",)
    assert said(Corpus.load(folder / "x/a.TextGrid")) == said(corpus)


@pytest.mark.parametrize(("prefix", "speaker"), [("", "x"), ("ann - ", "ann")])
def test_aligned_words_are_joined_between_pauses_and_phones_are_not_read(
    lay, grid, prefix, speaker
):
    words = [(0.25, 1, "one"), (1, 1.5, "sp"), (1.5, 2, "two"), (5, 5.75, "three")]
    tiers = {f"{prefix}words": words, f"{prefix}phones": [(0.25, 1, "w")], "notes": [(0, 6, "hm")]}
    corpus = Corpus.load(lay({"x/a.wav": 6, "x/a.TextGrid": grid(tiers)}))
    assert said(corpus) == [(speaker, 0, 2.5, "one two"), (speaker, 4.5, 6, "three")]


def test_a_grid_without_labels_leaves_its_recording_untranscribed(lay, grid):
    corpus = Corpus.load(lay({"x/a.wav": 6, "x/a.TextGrid": grid({"ann": []})}))
    assert said(corpus) == [("x", 0, None, None)]


def test_a_grid_that_is_cut_short_or_binary_is_refused(lay, grid):
    text = grid(TALK, "short_textgrid")
    for content in [*(text[:n] for n in range(90, len(text) - 3, 7)), b"ooBinaryFile\x08TextGrid"]:
        with pytest.raises(InputError, match=r"a\.TextGrid: .*Save as text file"):
            Corpus.load(lay({"a.wav": "", "a.TextGrid": content}))
