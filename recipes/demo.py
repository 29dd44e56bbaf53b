"""Connected digits from a speech synthesiser. Needs no download; says nothing of real speech.

The clean clips are too easy to tell any models apart, so seeded noise is mixed in: faint pink noise
for training, and a loud rumble for the test. It was chosen so that `hmm` makes enough errors, and
more without deltas. No dynamic model had a say.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.frontend.noise import Coloured

SYSTEMS = ["hmm", "hmm-statics", "hmm+z", "trajectory", "arhmm", "lds"]
PINK, BROWN = Coloured(1.0), Coloured(2.0)


def recipe(data=None, systems=SYSTEMS, **options):
    folder = ds.fetch("demo", data)
    return ds.compare(
        with_noise(ds.Corpus.load(folder / "train.csv"), PINK, snr=15),
        with_noise(ds.Corpus.load(folder / "test.csv"), BROWN, snr=-6),
        systems,
        note="Synthetic speech: espeak-ng's connected digits, in noise.",
        **options,
    )


if __name__ == "__main__":
    run_script(__file__)
