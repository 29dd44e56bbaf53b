import random
from itertools import pairwise

import pysubs2

from deltaspeech.formats.subtitles import Cue, Token, build_cues, write_subtitles


def make_tokens(texts, seconds=0.3):
    return [Token(text, n * seconds, (n + 1) * seconds) for n, text in enumerate(texts)]


def list_lines(text):
    return [cue.lines for cue in build_cues(make_tokens([f"{word} " for word in text.split()]))]


def test_cues_end_with_sentences_and_lines_with_clauses():
    text = "We met Mr. Smith today. When the rain had finally stopped, we all walked home together."
    assert list_lines(text) == [
        ("We met Mr. Smith today.",),
        ("When the rain had finally stopped,", "we all walked home together."),
    ]


def test_wide_characters_count_as_two_columns():
    cues = build_cues(make_tokens("字" * 100, 0.1))
    assert max(len(line) for cue in cues for line in cue.lines) <= 21
    assert sum(len(line) for cue in cues for line in cue.lines) == 100


def test_cues_keep_all_text_within_their_limits():
    rng = random.Random(0)
    tokens = []
    time = 0.0
    for _ in range(500):
        start = time + rng.choice([0, 0, 0, 0, 0, 0.3, 1.5])
        time = start + rng.uniform(0.1, 0.9)
        tokens.append(
            Token("X" * rng.randint(1, 25) + rng.choice(["", "", ",", "!"]) + " ", start, time)
        )
    cues = build_cues(tokens)
    lines = [line for cue in cues for line in cue.lines]
    assert " ".join(lines) == "".join(token.text for token in tokens).strip()
    assert max(map(len, lines)) <= 42
    assert all(len(cue.lines) <= 2 and cue.end - cue.start <= 7 for cue in cues)
    pause_ends = {b.start for a, b in pairwise(tokens) if b.start - a.end > 1}
    assert pause_ends <= {cue.start for cue in cues}


def test_overlong_token_gets_its_own_cue():
    assert list_lines(f"a {'x' * 90} b") == [("a",), ("x" * 90,), ("b",)]


def test_brief_cue_is_prolonged_up_to_the_next_cue_or_the_end(tmp_path):
    cues = [Cue(start, start + 0.2, ("a",)) for start in (3.0, 0.0, 2.5)]
    write_subtitles(tmp_path / "a.srt", cues, "srt", 3.4)
    actual = [(event.start, event.end) for event in pysubs2.load(tmp_path / "a.srt")]
    assert actual == [(0, 800), (2500, 3000), (3000, 3400)]


def test_webvtt_escapes_markup_and_names_speakers(tmp_path):
    cues = [Cue(0, 1, ("a --> <b> & {c}", "C:\\new"), "Ann"), Cue(1, 2, ("d",), "Bo")]
    write_subtitles(tmp_path / "a.vtt", cues, "vtt", 2)
    blocks = (tmp_path / "a.vtt").read_text().replace("\u2060", "").split("\n\n")
    assert blocks[0] == "WEBVTT"
    assert blocks[1].split("\n")[1:] == [
        "00:00:00.000 --> 00:00:01.000",
        "<v Ann>a --&gt; &lt;b&gt; &amp; {c}",
        "C:\\new",
    ]
