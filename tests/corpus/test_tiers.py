import pytest
from praatio import textgrid

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError

SPANISH = [(0, 1, "uno"), (2, 3, "dos")]
ENGLISH = [(0, 1, "one"), (2, 3, "two")]
REPLY = [(1, 2, "sí")]


@pytest.fixture
def load_tiers(lay):
    """Load x/a.TextGrid with the given tiers, beside mono audio unless x/a.wav exists."""

    def load(tiers, tier=None):
        directory = lay({"x/a.TextGrid": ""})
        if not (directory / "x/a.wav").exists():
            lay({"x/a.wav": 4})
        grid = textgrid.Textgrid(0, 4)
        for name, intervals in tiers.items():
            grid.addTier(textgrid.IntervalTier(name, intervals, 0, 4))
        grid.save(str(directory / "x/a.TextGrid"), "short_textgrid", True)
        return Corpus.load(directory, tier=tier)

    return load


@pytest.fixture
def audio_path(tmp_path):
    (tmp_path / "x").mkdir()
    return tmp_path / "x/a.wav"


@pytest.mark.parametrize(
    "tiers",
    [
        {"tx@A": SPANISH, "ft@A": ENGLISH},
        {"Spanish": SPANISH, "English": ENGLISH},
        {"Spanish": SPANISH, "English": ENGLISH[:1]},
        {"sentence": SPANISH, "transcription": ENGLISH},
        {"Spanish": SPANISH, "morphemes": [(0.1, 0.5, "un"), (0.5, 0.9, "o"), (2.1, 2.9, "dos")]},
    ],
)
def test_tiers_over_the_same_times_require_a_choice(load_tiers, tiers):
    first, second = tiers
    with pytest.raises(InputError, match=rf"a\.TextGrid: .*--tier .*'{first}', '{second}'"):
        load_tiers(tiers)
    corpus = load_tiers(tiers, first)
    assert [utterance.text for utterance in corpus] == ["uno", "dos"]
    assert corpus.speakers == ["A" if "@" in first else "x"]


@pytest.mark.parametrize("tier", [["tx@A", "tx@B"], "tx@*"])
def test_several_tiers_are_selected(load_tiers, tier):
    corpus = load_tiers({"tx@A": SPANISH, "ft@A": ENGLISH, "tx@B": REPLY}, tier)
    assert [(item.speaker, item.text) for item in corpus] == [
        ("A", "uno"),
        ("B", "sí"),
        ("A", "dos"),
    ]


def test_overlapping_speech_is_not_ambiguous(load_tiers):
    corpus = load_tiers({"ann": [(0, 3, "a long turn")], "bo": [(1, 1.3, "mhm"), (2, 2.4, "yes")]})
    assert corpus.speakers == ["ann", "bo"]


@pytest.mark.parametrize(("tier", "expected"), [("phones", ["u n"]), ("notes", ["loud"])])
def test_any_tier_can_be_selected(load_tiers, tier, expected):
    tiers = {"words": SPANISH, "phones": [(0, 0.5, "u"), (0.5, 1, "n")], "notes": [(0, 1, "loud")]}
    assert [utterance.text for utterance in load_tiers(tiers, tier)] == expected


def test_unknown_tier_error_lists_the_tiers(load_tiers):
    with pytest.raises(InputError, match="no tier 'bob'; the tiers are 'ann', 'bo'"):
        load_tiers({"ann": SPANISH, "bo": REPLY}, ["ann", "bob"])


def test_file_without_the_tier_is_reported(lay, caplog):
    files = {"a.wav": 1, "a.txt": "ann\t0.1\t0.9\tone", "b.wav": 1, "b.txt": "bo\t0.1\t0.9\ttwo"}
    assert [utterance.text for utterance in Corpus.load(lay(files), tier="ann")] == ["one", None]
    assert "b.txt: no tier is named 'ann'" in caplog.text


def test_tier_prefers_the_textgrid_to_plain_text(lay, load_tiers):
    lay({"x/a.txt": "notes"})
    assert load_tiers({"ann": REPLY}, "ann")[0].text == "sí"


@pytest.mark.parametrize(
    ("left_bursts", "right_bursts", "expected"),
    [
        pytest.param([(0, 1, 1)], [(1, 2, 1)], [0, 1], id="tier order"),
        pytest.param([(0, 1, 0.2), (1, 2, 1)], [(0, 1, 1), (1, 2, 0.2)], [1, 0], id="reversed"),
        pytest.param([(0, 2, 1)], [], [None, None], id="unused channel"),
        pytest.param([], [], [0, 1], id="inconclusive"),
    ],
)
def test_two_speakers_get_a_channel_each(
    load_tiers, write_stereo, audio_path, left_bursts, right_bursts, expected
):
    write_stereo(audio_path, left_bursts, right_bursts)
    tiers = {"ann": SPANISH[:1], "bo": REPLY}
    assert [utterance.channel for utterance in load_tiers(tiers)] == expected
    assert [utterance.channel for utterance in load_tiers(tiers, "bo")] == expected[1:]


def test_whole_file_tiers_are_speakers_only_on_distinct_channels(
    load_tiers, write_stereo, audio_path
):
    tiers = {"right": [(0, 4, "two")], "left": [(0, 4, "one")]}
    write_stereo(audio_path, [(0, 1, 1)], [(2, 3, 1)])
    assert {item.text: item.channel for item in load_tiers(tiers)} == {"one": 0, "two": 1}
    write_stereo(audio_path, [(0, 1, 1)], [(0, 1, 0.5)])
    with pytest.raises(InputError, match="--tier"):
        load_tiers(tiers)
