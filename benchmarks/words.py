"""Word recognition on LibriSpeech's train-clean-5, for the table in docs/language.md.

    python -m benchmarks.words FOLDER

The speakers are those of the `librispeech` recipe. FOLDER gets the lexicon, the language model and
the trained model, which a second run uses again.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import deltaspeech as ds
from benchmarks.arpa import write_arpa
from deltaspeech.language.dictionaries import read_dictionary
from deltaspeech.recognizer.clips import Clips, speech_of
from deltaspeech.recognizer.decoding import path_errors
from recipes.librispeech import DEVELOPMENT, TEST, part_folder

WEIGHTS = {"lm_weight": 12, "word_bonus": 12}  # chosen on the development speakers
WIDE = {"search.beam": 300, "search.most": 10_000}  # for every fourth utterance


def prepare(folder: Path) -> tuple[list[ds.Utterance], list[ds.Utterance]]:
    """Write the part's words, and a trigram of the training set. Return that and the test set."""
    entries = read_dictionary(ds.fetch("cmudict") / "cmudict-en-us.dict", str.lower)
    corpus = [replace(each, text=each.text.lower()) for each in ds.Corpus.load(part_folder(None))]
    words = sorted({word for each in corpus for word in each.words} & entries.keys())
    number = {word: n for n, word in enumerate(words)}
    corpus = [each for each in corpus if number.keys() >= set(each.words)]
    train = [each for each in corpus if each.speaker not in TEST | DEVELOPMENT]
    lines = (f"{word} {' '.join(way)}\n" for word in words for way in entries[word])
    (folder / "lexicon").write_text("".join(lines))
    write_arpa(folder / "lm", words, [[number[word] for word in e.words] for e in train], 3)
    return train, [each for each in corpus if each.speaker in TEST]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    (folder := parser.parse_args().folder).mkdir(exist_ok=True)
    train, test = prepare(folder)
    if not (path := folder / "model").exists():
        language = {name: folder / name for name in ("lexicon", "lm")}
        ds.train(ds.Corpus(train), out=path, settings=WEIGHTS, **language)
    model, speakers = ds.load(path), sorted(TEST)
    speech = [speech_of(each, model.first_pass.front_end) for each in test]
    clips = Clips.of(test, speech, [speakers.index(each.speaker) for each in test])
    seconds, start = clips.statics.lengths.sum() / 100, time.process_time()
    adapted = model.first_pass.adapt(clips)
    print(f"{sum(len(each.words) for each in test):,} words in {seconds:.0f} s")
    print(f"adapting: {(time.process_time() - start) / seconds:.3f} of real time", flush=True)
    batch = model.first_pass.free(adapted)
    wide, some = model.using(settings=WIDE).first_pass, np.arange(0, len(test), 4)
    found = []
    for first_pass, chosen in (model.first_pass, np.arange(len(test))), (wide, some):
        start, part = time.process_time(), batch.take(chosen)
        paths = first_pass.decoder.n_best(part, 1)
        share = 100 * (time.process_time() - start) / part.statics.lengths.sum()
        assert len(paths) == len(chosen)
        errors = path_errors(clips, first_pass, replace(paths, utterance=chosen))
        found.append((errors, paths.total(first_pass.weights)))
        print(f"{first_pass.search}: {errors.sum():,} errors, {share:.3f} of real time", flush=True)
    (errors, totals), (_, better) = found
    n_words = sum(len(test[u].words) for u in some)
    print(f"on the wide search's {n_words:,} words, the default made {errors[some].sum():,} errors")
    print(f"search errors: {np.sum(totals[some] < better - 0.01)} of {len(some)} utterances")


if __name__ == "__main__":
    main()
