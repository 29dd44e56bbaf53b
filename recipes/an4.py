"""CMU's Census corpus, AN4: spelt names, numbers and dates, with its own dictionary and model.

Weights are chosen on held-out training speakers. The test speakers are not among the training ones.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script

SYSTEMS = ["hmm", "hmm+z", "trajectory", "arhmm", "lds", "hmm-statics", "hmm+sat", "combined"]


def recipe(data=None, systems=SYSTEMS, **options):
    etc = ds.fetch("an4", data) / "etc"
    return ds.compare(
        etc / "an4_train.fileids",
        etc / "an4_test.fileids",
        systems,
        lexicon=etc / "an4.dic",
        lm=etc / "an4.lm",
        note="CMU AN4.",
        **options,
    )


if __name__ == "__main__":
    run_script(__file__)
