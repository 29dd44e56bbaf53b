"""The Free Spoken Digit Dataset (Zohar Jackson and contributors, CC BY-SA 4.0): 3,000 digits.

``--set split=official`` tests on recordings 0 to 4 of each digit by each of the six speakers.
``--set split=speakers`` tests on each speaker in turn, with models of the other five.
The official split has an `hmmlearn` row too, if that package is installed.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script
from deltaspeech.experiment import reference

SYSTEMS = ["hmm", "hmm+z", "trajectory", "arhmm", "lds", "hmm-statics", "hmm+sat", "combined"]


def is_test(utterance):
    return int(utterance.path.stem.rpartition("_")[2]) < 5


def recipe(data=None, split="official", systems=None, **options):
    if split not in ("official", "speakers"):
        raise ds.InputError(f"split: expected official or speakers, got {split!r}")
    corpus = ds.Corpus.load(ds.fetch("fsdd", data), "recordings/{text}_{speaker}_*.wav")
    note = "Free Spoken Digit Dataset."
    if split == "speakers":
        return ds.compare(
            corpus, folds="speakers", systems=systems or SYSTEMS, note=note, **options
        )
    train, test = corpus.filter(lambda each: not is_test(each)), corpus.filter(is_test)
    peers = ["hmmlearn"] if reference.is_installed() else []
    return ds.compare(train, test, systems or SYSTEMS + peers, note=note, **options)


if __name__ == "__main__":
    run_script(__file__)
