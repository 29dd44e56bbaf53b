"""Williams (2004): the worked examples, then AR against products of experts on held-out data.

``--data`` is a corpus or any folder of audio; the default is the synthetic demo corpus.
``--set image=FILE`` replaces matplotlib's sample photograph, ``--set order=N`` is the highest order
tried, and ``--set pattern=...`` finds speakers in a folder's paths, to hold out whole ones.
"""

import deltaspeech as ds
from deltaspeech.cli import run_script
from deltaspeech.experiment.williams.data import image_tiles, speech_frames
from deltaspeech.experiment.williams.densities import (
    held_out_densities,
    image_models,
    sequence_models,
)
from deltaspeech.experiment.williams.examples import worked_examples
from deltaspeech.experiment.williams.study import Study, check_folder, whole_number


def recipe(
    data=None,
    out="exp/williams",
    settings=None,
    jobs=None,
    image=None,
    order=4,
    pattern=None,
    seed=0,
    tier=None,
    **options,
):
    if unknown := [*(settings or {}), *options]:
        raise ds.InputError(
            f"williams has no use for {', '.join(unknown)}; "
            "its settings are image, order, pattern, tier and seed"
        )
    order, seed = (
        whole_number(order, "order", range(1, 9)),
        whole_number(seed, "seed", range(2**32)),
    )
    tiles = image_tiles(image, seed)
    check_folder(out)
    frames = speech_frames(data, pattern, seed, jobs, tier)
    study = Study(
        worked_examples(seed),
        held_out_densities(frames, sequence_models(order), "frame", seed),
        held_out_densities(tiles, image_models(order), "pixel", seed),
        seed,
    )
    study.write(out)
    return study


if __name__ == "__main__":
    run_script(__file__)
