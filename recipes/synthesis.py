"""CMU ARCTIC: a network predicts each frame's Gaussian from its phones, with and without Z(s).

It needs the extra `neural`. The settings are `speaker`, `windows`, `epochs` and `seed`.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script
from deltaspeech.corpus.arctic import load_speaker
from deltaspeech.experiment.synthesis.study import run_study


def recipe(data=None, out="exp/synthesis", speaker="slt", settings=None, jobs=None, **options):
    if unknown := [name for name, value in options.items() if value]:
        raise ds.InputError(f"synthesis has no use for {', '.join(unknown)}")
    parts, labels = load_speaker(speaker, data)
    return run_study(parts, labels, out, settings or {}, jobs, f"CMU ARCTIC, speaker {speaker}.")


if __name__ == "__main__":
    run_script(__file__)
