"""Time and peak memory of training as the corpus grows.

    python -m benchmarks.scale [--hours 1 10 30] [--system hmm]

The corpus is copies of AN4's training set. Each copy has its own speed, spectral tilt, noise and
speaker labels, so 30 hours have some 3,000 speakers. By default the model grows with the
data, and the work on each frame with it, so its size is fixed here, as is the grammar weight. Each
run is the command line in a process of its own, start-up included, with kernels already compiled.
An hour takes 120 MB of disk in ``$TMPDIR``.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks import an4
from benchmarks.page import figure, rewrite_pages
from benchmarks.record import keep, shown
from benchmarks.timing import Row
from benchmarks.usage import Usage, command_usage

FIXED = {"tied_states": 150, "gaussians": 500, "lm_weight": 14, "grammar": "loop"}


class Copies:
    """A corpus in a folder that grows on request, and the commands that are timed on it."""

    def __init__(self, folder: Path, system: str = "hmm") -> None:
        self.manifest, self.model, self.system = folder / "corpus.csv", folder / "model", system
        self.rows, self.hours, self._supply = [], 0.0, _perturbed(folder)
        self.grow(0.02)
        self.train(1), self.recognize(1)  # These compile the kernels.

    def grow(self, hours: float) -> None:
        while self.hours < hours:
            row, more = next(self._supply)
            self.rows.append(row)
            self.hours += more
        self.manifest.write_text("path,text,speaker\n" + "".join(self.rows))

    def train(self, jobs: int) -> Usage:
        keywords = {"system": self.system, "lexicon": an4.language()["lexicon"], "settings": FIXED}
        options = an4.as_options(keywords | {"out": self.model, "jobs": jobs})
        return command_usage("train", self.manifest, *options)

    def recognize(self, jobs: int) -> Usage:
        return command_usage("recognize", self.model, self.manifest, "--jobs", jobs)


def _perturbed(folder: Path) -> Iterator[tuple[str, float]]:
    """Write perturbed recordings for as long as asked, and yield their manifest rows and hours."""
    corpus = an4.corpus("train")
    for copy in count():
        rng = np.random.default_rng(copy)
        speed, tilt = rng.uniform(0.92, 1.08), rng.uniform(-0.3, 0.3)
        (folder / str(copy)).mkdir()
        for number, each in enumerate(corpus):
            samples, rate = soundfile.read(each.path, dtype="float32")
            samples = soxr.resample(samples, round(rate * speed), rate, "LQ")
            samples[1:] += tilt * samples[:-1]
            samples = 0.7 * samples + 1e-4 * (rng.random(len(samples), np.float32) - 0.5)
            soundfile.write(folder / (name := f"{copy}/{number}.wav"), samples.clip(-1, 1), rate)
            yield f"{name},{each.text},{copy}-{each.speaker}\n", len(samples) / rate / 3600


def rows(sizes: list[float], system: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        copies = Copies(Path(name), system)
        for hours in sorted(sizes):
            copies.grow(hours)
            usage = copies.train(1)
            notes = {"utterances": f"{len(copies.rows):,}", "peak MB": figure(usage.megabytes, 3)}
            yield Row(
                "scale", f"{hours:g} h", {"CPU an hour": usage.cpu / copies.hours}, notes=notes
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10, 30])
    parser.add_argument("--system", default="hmm", help="only hmm's figures are kept")
    options = parser.parse_args()
    found = list(shown(rows(options.hours, options.system)))
    if options.system == "hmm":
        keep("scale", found)
        rewrite_pages()


if __name__ == "__main__":
    main()
