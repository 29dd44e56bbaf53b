"""The costlier systems and sweeps, through Python and the command line, on AN4's audio.

The grammar weight is fixed, so that each system is trained once.
"""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import deltaspeech as ds
from benchmarks.an4 import Saved, as_options, command, language, read, recognizing, save, training
from benchmarks.peers import installed
from benchmarks.timing import Job, Row

FIXED = {"lm_weight": 14}


def sweeping(train: Saved, test: Saved, mixtures: list[int], repeats: int) -> Row:
    """A sweep of `hmm` over its size, with every point's report."""
    out = train.beside("sweep")
    keywords = language() | {"systems": "hmm", "out": out, "settings": FIXED, "jobs": 1}
    corpora, vary = (train.manifest, test.manifest), f"mixtures={','.join(map(str, mixtures))}"

    def afresh(job: Job) -> Job:
        return lambda: (job(), shutil.rmtree(out))  # Or the next run would resume this one.

    ways = {
        "command": afresh(command("compare", *corpora, "--vary", vary, *as_options(keywords))),
        "Python": afresh(partial(ds.compare, *corpora, vary={"mixtures": mixtures}, **keywords)),
    }
    return train.timed("sweep", ways, repeats)


def rows() -> Iterator[Row]:
    train, test = read("train"), read("test")
    with tempfile.TemporaryDirectory() as name:
        write = partial(save, Path(name))
        small, large = write("48 clips", train[::20]), write("316 clips", train[::3])
        clip, clips = write("one clip", test[:1]), write("130 clips", test)
        for system in ["trajectory+full", "hybrid"][: 1 + installed("torch")]:
            for saved, repeats in (small, 2), (large, 1):
                yield training(f"train {system}", saved, repeats, system=system, settings=FIXED)
            for saved, repeats in (clip, 2), (clips, 1):
                yield recognizing(f"recognize {system}", saved, large.beside("model"), repeats)
        few = write("13 clips", test[::10])
        yield sweeping(small, few, [1, 2], 2)
        yield sweeping(large, few, [1, 2, 4, 8], 1)
