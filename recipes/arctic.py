"""CMU ARCTIC: phone recognition for one speaker (``--set speaker=slt``), with a phone bigram.

Each phone is a word. Only the sequences in lab/ are used, not their times. `pau` is pronounced as
silence, so it is neither reported nor scored. The speakers with labels are awb, bdl, clb, jmk, ksp,
rms and slt.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script
from deltaspeech.corpus.arctic import load_speaker

SYSTEMS = ["hmm", "hmm+z", "trajectory", "arhmm", "lds", "hmm-statics", "combined"]
SYSTEMS += ["hmm+mmi", "trajectory+mmi", "trajectory+full"]
# One speaker and one microphone: nothing to adapt to or to normalise away. Pauses are transcribed.
SETTINGS = {"adapt": False, "prior_frames": 1e6, "pause": 0}
# Of the sizes tried, that at which `hmm` made fewest errors on the development sentences.
SETTINGS |= {"gaussians": 8000, "tied_states": 1000}


def recipe(data=None, speaker="slt", systems=SYSTEMS, settings=None, **options):
    (train, dev, test), labels = load_speaker(speaker, data)
    return ds.compare(
        train,
        test,
        systems,
        dev=dev,
        lexicon={phone: phone for each in labels.values() for phone in each.names},
        settings=SETTINGS | (settings or {}),
        note=f"CMU ARCTIC, speaker {speaker}: phone errors.",
        **options,
    )


if __name__ == "__main__":
    run_script(__file__)
