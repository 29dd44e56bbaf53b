import math
from dataclasses import replace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.language.grammar import Grammar, NGramGrammar

LEXICON = {
    "zero": "Z IH R OW", "oh": "OW", "one": "W AH N", "two": "T UW", "three": "TH R IY",
    "four": "F AO R", "five": "F AY V", "six": "S IH K S", "seven": "S EH V AH N", "eight": "EY T",
    "nine": "N AY N",
}  # fmt: skip


@pytest.fixture(scope="module")
def phones(demo):
    return ds.train(demo[0][:75], lexicon=LEXICON, settings={"lm_weight": 14}, jobs=1)


def clip_of(demo, text):
    return next(each.path for each in demo[0] if each.text == text)


def unigrams(path, words):
    entries = "".join(f"-1 {word}\n" for word in ["</s>", *words])
    path.write_text(f"\\data\\\nngram 1={len(words) + 1}\n\\1-grams:\n{entries}\\end\\\n")
    return path


def test_a_prefix_tree_gives_exactly_its_sentences_equal_shares():
    sentences = [(1,), (1, 2), (1, 2, 3), (1, 3), (2, 2)]
    tree = Grammar.of_sentences(sentences)

    def ends(node, said, weight):
        if tree.final[node] > -np.inf:
            yield said, math.exp(weight + tree.final[node])
        for arc in np.flatnonzero(tree.source == node):
            yield from ends(tree.target[arc], (*said, tree.word[arc]), weight + tree.weight[arc])

    assert dict(ends(0, (), 0.0)) == pytest.approx(dict.fromkeys(sentences, 0.2))


def test_only_phrases_are_heard(cli, demo_model, demo, tmp_path):
    listed = demo[0][:5]
    lines = "\r\n\r\n".join(f"{each.text.title()}." for each in listed)
    (tmp_path / "phrases").write_text(lines, encoding="utf-8-sig")
    paths = [each.path for each in demo[0][:10]]
    out = cli("recognize", demo_model, *paths, "--phrases", tmp_path / "phrases").out
    texts = [line.partition(" ")[2] for line in out.splitlines()]
    assert texts[:5] == [each.text for each in listed] and set(texts[5:]) <= {*texts[:5], ""}


def test_a_language_model_and_a_lexicon_bring_new_words(phones, demo, tmp_path):
    lm = unigrams(tmp_path / "lm", ["WON", "TOO"])
    phones.using(lm=lm, lexicon={"won": "W AH N", "too": "T UW"}).save(tmp_path / "m")
    model = ds.load(tmp_path / "m")
    assert model.vocabulary == ["too", "won"] and "won" not in phones.vocabulary
    assert [model.recognize(clip_of(demo, word)) for word in ("one", "two")] == ["won", "too"]


def test_a_lexicon_alone_replaces_pronunciations(phones, demo, caplog):
    model = phones.using(lexicon={"one": "T UW", "two": "W AH N", "ten": "T EH N"})
    assert model.recognize(clip_of(demo, "one")) == "two"
    assert "not in the model's grammar" in caplog.text and "ten" in caplog.text


def test_phrases_are_spelt_as_transcripts_are(phones):
    assert phones.using(phrases=["Nine-five!", "six"]).vocabulary == ["five", "nine", "six"]


def test_search_settings_reach_the_search(demo_model, demo):
    model, paths = ds.load(demo_model), [each.path for each in demo[1][:3]]
    for margin, several in (0, False), (50, True):
        found = model.using(settings={"search.margin": margin}).transcribe(paths, jobs=1)
        assert any(len(each.alternatives) > 1 for each in found) == several


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"states": 3}}, "only search"),
        ({"settings": {"search.bean": 3}}, "did you mean beam"),
        ({"phrases": ["one", "one banana"]}, "line 2: .*banana"),
        ({"phrases": [" "]}, "holds no phrases"),
        ({"phrases": ["one"], "lm": "lm"}, "not both"),
        ({"lexicon": {"one": "W AH N"}}, "has no unit"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(demo_model, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.load(demo_model).using(**options)


def trigrams(path):
    """A model that hears "one" as "won", except at the start of a sentence, where it is "wun"."""
    path.write_text(
        "\\data\\\nngram 1=5\nngram 2=1\nngram 3=1\n\\1-grams:\n-99 <s> -0.2\n-1 </s>\n-1 won\n"
        "-3 wun\n-1 too\n\\2-grams:\n-0.5 <s> wun -1\n\\3-grams:\n-0.1 <s> wun </s>\n\\end\\\n"
    )
    return path


def test_a_trigram_is_consulted_during_the_search_and_is_kept_in_the_file(phones, demo, tmp_path):
    lexicon = {"won": "W AH N", "wun": "W AH N", "too": "T UW"}
    phones.using(lm=trigrams(tmp_path / "lm"), lexicon=lexicon).save(tmp_path / "m")
    model = ds.load(tmp_path / "m")
    assert isinstance(model.first_pass.grammar, NGramGrammar)
    one, two = model.transcribe([clip_of(demo, "one"), clip_of(demo, "two")], jobs=1)
    assert (one.text, two.text) == ("wun", "too") and model.vocabulary == ["too", "won", "wun"]
    plain = phones.transcribe(clip_of(demo, "one"), jobs=1)[0]
    assert (one.words[0].start, one.words[0].end) == (plain.words[0].start, plain.words[0].end)
    with pytest.raises(ds.InputError, match="at most one way to back off"):
        grammar = model.first_pass.grammar
        source = np.where(grammar.word < 0, 0, grammar.source)
        replace(grammar, source=source, target=np.ones_like(source)).check_stored(99)
