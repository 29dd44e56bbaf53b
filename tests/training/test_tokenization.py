"""Text in other scripts and languages, from training to recognition."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.language.ngrams import NGrams
from deltaspeech.recognizer.transcripts import prepare_transcripts
from deltaspeech.training.job import Job, transcribed
from deltaspeech.training.settings import Settings

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HAN_DIGITS = dict(zip(DIGITS, "零一二三四五六七八九"))
SMALL = {"states": 3, "mixtures": 1, "lm_weight": 14, "adapt": False, "context": False}
FORMAT_3_MODEL = Path(__file__).parents[1] / "recognizer/saved/0.3.0/hmm.model"


def make_corpus(texts):
    return ds.Corpus(ds.Utterance(str(n), Path(f"{n}.wav"), text) for n, text in enumerate(texts))


def relabel(corpus, labels, separator=" "):
    texts = (separator.join(labels.get(w, w) for w in utterance.words) for utterance in corpus)
    return ds.Corpus(replace(utterance, text=text) for utterance, text in zip(corpus, texts))


@pytest.mark.parametrize(
    ("texts", "settings", "expected"),
    [
        (["你好", "再见"] * 5, {}, "你好"),
        (["你好", "再见", "谢谢"], {}, "你好"),
        (["你好 再见", "再见 你好"] * 5, {}, "你好 再见"),
        (["你好", "再见"] * 5, {"split_characters": True}, "你 好"),
        (["一二三", "二三一", "三二一"], {}, "一 二 三"),
        (["一二三", "二三一", "三二一"], {"grammar": "word"}, "一二三"),
        (["一二三", "二三一", "三二一"], {"split_characters": False}, "一二三"),
        (["今天的天气真的是非常好啊。"] * 9, {}, "今 天 的 天 气 真 的 是 非 常 好 啊"),
        (["ΟΔΟΣ", "οδός"], {}, "οδός"),
    ],
)
def test_sentences_are_split_and_labels_stay_whole(texts, settings, expected):
    job = Job(Settings(**settings), None, None, None, None)
    train = transcribed(make_corpus(texts), job)
    test = transcribed(make_corpus(texts[:1]), job, train)
    assert train[0].text == test[0].text == expected


def test_language_model_vocabulary_splits_text_without_a_lexicon():
    job = Job(Settings(), None, NGrams.uniform(["你好", "世界"]), None, None)
    assert transcribed(make_corpus(["你好世界啊"]), job)[0].text == "你好 世界 啊"


def test_compare_splits_by_lexicon_and_scores_characters(demo, tmp_path):
    labels = {word: character + "号" for word, character in HAN_DIGITS.items()}
    train, test = (relabel(corpus, labels, "") for corpus in (demo[0][:120], demo[1][:12]))
    lexicon = {label: " ".join(word) for word, label in labels.items()}
    comparison = ds.compare(
        train, test, systems=["hmm"], lexicon=lexicon, settings=SMALL, out=tmp_path, jobs=1
    )
    row = comparison.systems["hmm"]
    assert comparison.recognizers["hmm"].vocabulary == sorted(labels.values())
    assert row["tokens"] == sum(len(utterance.text) for utterance in test)
    assert row["errors"] == sum(e["errors"] for e in comparison.nbest("hmm") if e["rank"] == 1)
    assert row["error_rate"] < 0.3
    assert comparison.results["scored_as"] == "characters"
    for name in "report.html", "results.csv":
        assert "scored as characters" in (tmp_path / name).read_text()
    assert (tmp_path / "ref.txt").read_text().splitlines()[0].split()[1:] == list(test[0].text)


def test_language_applies_to_compare_and_to_the_saved_model(demo, tmp_path):
    subset = demo[0].filter(lambda utterance: set(utterance.words) <= {"one", "six"})
    train = relabel(subset, {"one": "BİR", "six": "ALTI"})
    test = relabel(train[:3], {"BİR": "1", "ALTI": "Altı"})
    settings = SMALL | {"language": "tr"}
    comparison = ds.compare(train, test, systems=["hmm"], settings=settings, jobs=1)
    assert {word for words in comparison.references.values() for word in words} <= {"bir", "altı"}
    assert comparison.results["scored_as"] == "words"
    comparison.recognizers["hmm"].save(tmp_path / "model")
    model = ds.load(tmp_path / "model")
    (tmp_path / "lm").write_text("\\data\\\nngram 1=2\n\\1-grams:\n-1 ALTI\n-1 </s>\n\\end\\\n")
    assert model.vocabulary == ["altı", "bir"]
    assert model.using(phrases=["ALTI"]).vocabulary == ["altı"]
    assert model.using(lm=tmp_path / "lm").vocabulary == ["altı"]
    assert model.using(lexicon={"ALTIN": "altı"}, phrases=["Altın"]).vocabulary == ["altın"]
    assert model.explain(train[0].path, "ALTI").text == "altı"


def test_format_3_model_keeps_its_normalisation_and_its_letters(tmp_path):
    model = ds.load(FORMAT_3_MODEL)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert json.loads(archive.read("index.json"))["version"] == 4
    version = ds.load(tmp_path / "model").first_pass.lexicon.text_version
    assert version == 1

    lexicon = Lexicon.of({"units": {tuple("ˈt͡ʃaik你好አን"): 1.0}, "你": {("你",): 1.0}}, "letters")
    lexicon = replace(lexicon, language="tr", text_version=version)
    text = "ˈt͡ʃa KI 你好 አ፡ን"
    first_pass, ready, _ = prepare_transcripts(
        replace(model.first_pass, lexicon=lexicon), True, [text]
    )
    assert ready[text] == "ˈt͡ʃa ki 你好 አ፡ን"
    assert first_pass.lexicon.ways("ˈt͡ʃa") == [("ˈ", "t", "\u0361", "ʃ", "a")]
