from dataclasses import replace
from pathlib import Path

import pytest

import deltaspeech as ds
from deltaspeech.errors import InputError
from deltaspeech.language.ngrams import NGrams
from deltaspeech.training.job import Job, transcribed
from deltaspeech.training.settings import Settings
from deltaspeech.training.vocabulary import (
    choose_grammar,
    choose_lexicon,
    report_guesses,
    with_predicted_words,
)

ENTRIES = {"one": {("W", "N"): 1.0}, "<noise>": {("NSN",): 1.0}, "[laugh]": {("LAU",): 1.0}}
JOB = Job(Settings(), ENTRIES, None, None, None)


def corpus(*texts):
    return ds.Corpus(ds.Utterance(str(n), Path(f"{n}.wav"), text) for n, text in enumerate(texts))


def test_a_noise_gets_its_unit_only_if_it_is_transcribed_and_is_never_spoken():
    said = transcribed(corpus("<NOISE> One [cough]"), JOB)
    lexicon = choose_lexicon(said, ENTRIES, JOB.settings)
    assert said[0].text == "<noise> one" and lexicon.units == ("<sil>", "N", "NSN", "W")
    assert list(filter(lexicon.is_spoken, ["<noise>", "[laugh]", "one"])) == ["one"]


def test_a_language_models_symbols_are_not_spelt_out():
    ngrams = NGrams.uniform(["<s>", "<UNK>", "!NULL", "-pau-", "pal"])
    lexicon = with_predicted_words(
        choose_lexicon(corpus("skull nap"), None, Settings(units="letters")), ngrams
    )
    assert lexicon.words == ("nap", "skull", "pal")


def test_skip_bad_leaves_out_empty_transcripts_and_names_them(caplog):
    skipping = replace(JOB, settings=Settings(skip_bad=True))
    with pytest.raises(InputError, match=r"(?s)1\.wav: has no transcript.*skip_bad"):
        transcribed(corpus("one", None), JOB)
    assert [each.id for each in transcribed(corpus("one", None, "", "one"), skipping)] == ["0", "3"]
    assert "1.wav: left out" in caplog.text and "2.wav: left out" in caplog.text
    with pytest.raises(InputError, match="has no transcript"):
        transcribed(corpus(None, None), skipping)


def test_training_models_a_lexicons_noise_and_skips_an_empty_transcript(demo):
    words = {word: word for each in demo[0] for word in each.words}
    noisy = [replace(each, text=each.text.replace("six", "<NOISE>")) for each in demo[0][:100]]
    recognizer = ds.train(
        ds.Corpus([replace(noisy[0], text=None), *noisy[1:]]),
        lexicon={word: " ".join(word) for word in words.keys() - {"six"}} | {"<NOISE>": "N1 N2 N3"},
        settings={"lm_weight": 14, "skip_bad": True},
        jobs=1,
    )
    assert "N1" in recognizer.first_pass.lexicon.units
    assert recognizer.vocabulary == sorted(words.keys() - {"six"})
    clip = next(each for each in noisy[1:] if "<NOISE>" in each.words and len(each.words) > 2)
    assert recognizer.recognize(clip.path).split() == [w for w in clip.words if w != "<NOISE>"]


def test_a_word_that_cannot_be_guessed_is_spoken_noise_and_stays_out_of_the_grammar(caplog):
    said = transcribed(corpus("one one-one", "one two"), JOB)
    lexicon = choose_lexicon(said, ENTRIES, JOB.settings)
    assert said[0].text == "one one one" and lexicon.ways("two") == [("spn",)]
    assert lexicon.index["two"] not in choose_grammar(said, lexicon, None, JOB.settings).word
    report_guesses(lexicon)
    assert "two  spn" in caplog.text


def test_a_dictionary_that_lacks_most_of_the_speech_is_refused():
    with pytest.raises(InputError, match="2 of the words are not in the lexicon: three two"):
        choose_lexicon(corpus("one two three"), ENTRIES, JOB.settings)


def test_numerals_are_spelt_out_in_the_language_that_is_set():
    job = replace(JOB, settings=Settings(language="en"))
    said = transcribed(corpus("1 one"), job)
    assert said[0].text == "one one"
    assert choose_lexicon(said, ENTRIES, job.settings).language == "en"
