"""`recognize` with large language models of several shapes, and with one at the stated limits.

The acoustic model is trained on a third of AN4. The n-grams are those of random text, which does
not match the speech, so that the search is as wide as it may be.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import deltaspeech as ds
from benchmarks import an4
from benchmarks.arpa import random_sentences, write_arpa
from benchmarks.page import figure
from benchmarks.timing import Row
from benchmarks.usage import command_usage
from deltaspeech.language.arpa import MAX_NGRAMS, MAX_WORDS
from deltaspeech.language.dictionaries import read_dictionary

CAPS = {"RLIMIT_AS": 6 << 30}
# The words, the order, the exponent of Zipf's law, the length of the text, and the n-grams kept.
SHAPES = (
    (20_000, 2, 0, 1_000_000, 10**6),
    (20_000, 3, 1, 700_000, 10**6),
    (MAX_WORDS - 2, 5, 1, 1_400_000, MAX_NGRAMS),
)


def pronunciations(units: Sequence[str]) -> list[str]:
    """Return CMUdict's pronunciations in these units, shuffled, and then pairs of them."""
    entries = read_dictionary(ds.fetch("cmudict") / "cmudict-en-us.dict")
    known, rng = set(units), np.random.default_rng(0)
    ways = [" ".join(way) for each in entries.values() for way in each if known.issuperset(way)]
    pairs = rng.integers(len(ways), size=(MAX_WORDS, 2)).tolist()
    shuffled = [ways[n] for n in rng.permutation(len(ways))]
    return shuffled + [f"{ways[a]} {ways[b]}" for a, b in pairs]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        model, lexicon, lm = (Path(name, each) for each in ("model", "lexicon", "lm"))
        options = {"settings": {"lm_weight": 14}, "jobs": 1} | an4.language()
        trained = ds.train(an4.corpus("train")[::3], out=model, **options)
        ways = pronunciations(trained.first_pass.lexicon.units)
        clips = an4.save(Path(name), "clips", an4.read("test")[:22])
        write_arpa(lm, ["one", "two"], [[0, 1]], 3)
        trained.using(lm=lm).transcribe(clips.manifest, jobs=1)  # This compiles the kernels.
        for n_words, order, exponent, n_tokens, n_grams in SHAPES:
            words = [f"w{n}" for n in range(n_words)]
            lexicon.write_text("".join(map("{} {}\n".format, words, ways)))
            sentences = random_sentences(n_words, n_tokens, exponent)
            assert write_arpa(lm, words, sentences, order, n_grams) == n_grams
            given = "--lexicon", lexicon, "--lm", lm, "--jobs", 1
            inputs = {"one clip": clips.beside("0.wav")}
            if n_grams < MAX_NGRAMS:
                inputs[f"{clips.seconds:.0f} s of speech"] = clips.manifest
            usages = {
                size: command_usage("recognize", model, source, *given, caps=CAPS)
                for size, source in inputs.items()
            }
            case = f"{n_grams:,} of order {order}, {figure(n_words)} {'Zipfian ' * exponent}words"
            peak = figure(max(each.megabytes for each in usages.values()))
            seconds = {size: each.cpu for size, each in usages.items()}
            yield Row("language", case, seconds, notes={"peak MB": peak})
