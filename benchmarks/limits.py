"""Each size limit that the docs state, at its value and just past it, under a cap.

    python -m benchmarks.limits [PATTERN...]

Patterns choose limits by their titles. The figures go to the table in docs/scale.md. The speech is
the bundled demo's. Inputs take 6 GB of disk at a time, in ``$TMPDIR``.
"""

import argparse
import itertools
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import deltaspeech as ds
from benchmarks.page import figure, rewrite_pages
from benchmarks.record import keep, kept_rows, use_one_thread
from benchmarks.timing import Row
from benchmarks.usage import usage_of

CAPS = {"RLIMIT_AS": 6 << 30, "RLIMIT_CPU": 600}
RATE = 8000
SPOKEN = 1800  # the most seconds of speech in a recording
FIXED = "--set", "lm_weight=14"
SYSTEMS = "--systems", "hmm,trajectory"
Arguments = tuple[object, ...]  # of python


def command(name: str, *arguments: object) -> Arguments:
    threads = () if name in ("score", "info") else ("--jobs", 1)
    return "-m", "deltaspeech", name, *arguments, *threads


def call(code: str) -> Arguments:
    """Python code that exits as a command does: with 2 if its input is refused."""
    handler = "except ds.InputError as error: print(error, file=sys.stderr); sys.exit(2)"
    return "-c", f"import sys, numpy as np, deltaspeech as ds\ntry: {code}\n{handler}"


def manifest(name: str, rows: list[tuple[object, str | None]]) -> str:
    Path(name).write_text("path,text\n" + "".join(f"{path},{text}\n" for path, text in rows))
    return name


class Jobs:
    """Each method writes inputs of some size into the current folder, and returns their job."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.demo = folder, ds.Corpus.load(ds.fetch("demo") / "train.csv")

    @cached_property
    def model(self) -> Path:
        ds.train(self.demo, out=self.folder / "model", settings={"lm_weight": 14}, jobs=1)
        return self.folder / "model"

    def clips(self, count: int) -> str:
        return manifest(f"{count}.csv", [(each.path, each.text) for each in self.demo[:count]])

    def recording(self, seconds: int) -> str:
        """Write long.au and long.csv, and return the words.

        The speech is spread evenly. The rest is silence, which takes no disk.
        """
        stretch, spoken, texts = max(seconds / SPOKEN, 1), 0, []
        with open("long.au", "wb") as file:
            start = file.write(struct.pack("<4s5I", b"dns.", 24, 2**32 - 1, 3, RATE, 1))
            for each in itertools.cycle(self.demo):
                samples = soundfile.read(each.path, dtype="int16")[0]
                if spoken + len(samples) > RATE * seconds / stretch:
                    break
                file.seek(start + 2 * round(spoken * stretch))
                spoken += file.write(samples.astype("<i2").tobytes()) // 2
                texts.append(each.text)
            file.truncate(start + 2 * RATE * seconds)
        manifest("long.csv", [("long.au", text := " ".join(texts))])
        return text

    def long(self, job: str, seconds: int) -> Arguments:
        text, model, clips = self.recording(seconds), self.model, self.clips(100)
        return {
            "features": command("features", "long.au", "-o", "long.npy"),
            "recognize": command("recognize", model, "long.au"),
            "align": command("align", model, "long.csv", "-o", "out"),
            "train": command("train", "long.csv", "-o", "out", *FIXED),
            "score": command("score", model, "long.au"),
            "score --text": command("score", model, "long.au", "--text", text),
            "compare": command("compare", clips, "long.csv", "-o", "out", *SYSTEMS, *FIXED),
            "train --dev": command("train", clips, "--dev", "long.csv", "-o", "out"),
        }[job]

    def long_features(self, seconds: int) -> Arguments:
        self.recording(1800)
        np.save("long.npy", np.resize(ds.mfcc("long.au"), (100 * seconds, 13)))
        ds.train(self.given_features(13), out="model", settings={"lm_weight": 14}, jobs=1)
        return command("recognize", "model", "long.npy")

    def skip(self, n_words: int) -> Arguments:
        """The transcript has so many words in its middle that are never spoken."""
        words, rng = self.recording(120).split(), np.random.default_rng(0)
        words[len(words) // 2 : len(words) // 2] = rng.choice(words, n_words)
        corpus = manifest("long.csv", [("long.au", " ".join(words))])
        return call(
            f"(found,) = ds.align('{self.model}', '{corpus}', 'out', jobs=1); "
            f"assert abs(len(found.words) - {len(words) - n_words}) < 5"
        )

    def audio(self, rate: int, channels: int) -> Arguments:
        noise = np.random.default_rng(0).integers(-999, 999, (60 * rate, channels), np.int16)
        soundfile.write("minute.wav", noise, rate)
        return command("features", "minute.wav", "-o", "out.npy")

    def matrix(self, rows: int, columns: int) -> Arguments:
        np.lib.format.open_memmap("matrix.npy", "w+", np.float32, (rows, columns))
        return call("ds.read_features('matrix.npy')")

    def given_features(self, n_statics: int) -> str:
        """Write a hundred clips as random mixtures of their MFCCs, with noise."""
        rng, rows = np.random.default_rng(0), []
        mixing = np.hstack([np.eye(13), rng.normal(size=(13, n_statics - 13))])
        for n, each in enumerate(self.demo[:100]):
            frames = ds.mfcc(each.path) @ mixing
            np.save(f"{n}.npy", (frames + rng.normal(size=frames.shape)).astype(np.float32))
            rows.append((f"{n}.npy", each.text))
        return manifest("features.csv", rows)

    def statics(self, n_statics: int, dimensions: int) -> Arguments:
        corpus, size = self.given_features(n_statics), f"dimensions={dimensions}"
        return command("train", corpus, "-o", "out", "--set", size, *FIXED)

    def setting(self, system: str, n_clips: int, key: str, *others: str, value: int) -> Arguments:
        options = [part for each in (f"{key}={value}", *others) for part in ("--set", each)]
        corpus = self.clips(n_clips)
        return command("train", corpus, "-o", "out", "--system", system, *options, *FIXED)

    def windows(self, span: int) -> Arguments:
        return call(
            f"windows = ds.Windows([[1], *np.eye({span | 1})[1:{span}]]); "
            "x = np.random.default_rng(0).normal(size=(6000, 13)); means = windows.apply(x); "
            "ds.trajectory_score(x, means, np.ones_like(means), windows)"
        )

    def autoregressions(self, n_states: int) -> Arguments:
        return call(
            "x = np.random.default_rng(0).normal(size=(2000, 13)); "
            f"ds.ARHMM({n_states}, 64, matrices='full', n_iter=1, jobs=1).fit([x])"
        )

    def sweep(self, n_points: int) -> Arguments:
        """Every point trains and tests a model of its own."""
        return call(
            f"clips = ds.Corpus.load('{self.clips(6)}'); "
            f"str(ds.compare(clips[:5], clips[5:], ['hmm'], vary={{'seed': range({n_points})}}, "
            "settings={'lm_weight': 14, 'states': 3, 'mixtures': 1}, jobs=1))"
        )


class Limit(NamedTuple):
    title: str
    job: str
    value: int
    prepare: Callable[[int], Arguments]
    is_enforced: bool = True  # whether a larger value is refused


def limits(jobs: Jobs) -> Iterator[Limit]:
    def setting(key: str, value: int, n_clips: int, *others: str) -> Limit:
        prepare = partial(jobs.setting, key.partition(".")[0], n_clips, key, *others)
        job = ", ".join([f"`train`, {n_clips} clips", *(f"`{e.split('.')[1]}`" for e in others)])
        return Limit(f"`{key}={value}`", job, value, lambda n: prepare(value=n))

    for job in "features", "recognize", "align", "train":
        yield Limit("100 hours", f"`{job}`", 360_000, partial(jobs.long, job))
    for job in "score", "score --text", "compare", "train --dev":
        yield Limit("30 minutes whole", f"`{job}`", 1800, partial(jobs.long, job))
    yield Limit("30 minutes whole", "`recognize`, features", 1800, jobs.long_features)
    yield Limit("A skip of 15,000 words", "`ds.align`, 2 minutes", 15_000, jobs.skip, False)
    yield Limit("64 channels", "`features`, a minute", 64, partial(jobs.audio, 48_000))
    yield Limit("768 kHz", "`features`, a minute", 768_000, partial(jobs.audio, channels=1))
    yield Limit("8,191 columns", "`ds.read_features`, 6,000 rows", 8191, partial(jobs.matrix, 6000))
    yield Limit("2^30 values", "`ds.read_features`", 2**24, partial(jobs.matrix, columns=64))
    yield Limit("1,024 statics", "`train`, 100 clips", 1024, partial(jobs.statics, dimensions=40))
    yield Limit("`dimensions=256`", "`train`, 100 clips", 256, partial(jobs.statics, 1024))
    yield Limit("65 windows of 65 frames", "`ds.trajectory_score`, a minute", 65, jobs.windows)
    yield Limit("1,000 sweep points", "`ds.compare`, 6 clips, no `out`", 1000, jobs.sweep)
    yield setting("arhmm.order", 64, 100, "arhmm.matrices=diagonal")
    yield Limit("1 GiB of AR statistics", "`ds.ARHMM`, order 64", 187, jobs.autoregressions)
    yield setting("trajectory.differences", 8, 100)
    yield setting("hmm+sat.full_dimensions", 200, 100)._replace(is_enforced=False)
    yield setting("hybrid.epochs", 1000, 3)
    yield setting("hybrid.width", 2048, 10, "hybrid.epochs=1")
    yield setting("hybrid.depth", 32, 10, "hybrid.epochs=1")


def measured(limit: Limit, folder: Path) -> Row:
    """Run a limit, which must succeed, and the next larger size, which must be refused."""
    usages = []
    for size, status in [(limit.value, 0), (limit.value + 1, 2)][: 1 + limit.is_enforced]:
        with tempfile.TemporaryDirectory(dir=folder) as name, chdir(name):
            usages.append(usage_of(*limit.prepare(size), caps=CAPS))
        if usages[-1].status != status:
            print(*limit[:2], f"failed at {size}:", usages[-1], file=sys.stderr)
            return Row("limits", limit.title, {}, notes={"job": limit.job, "peak MB": "**failed**"})
    notes = {"peak MB": figure(usages[0].megabytes)}
    notes["refusal, s"] = figure(usages[1].cpu, 1) if usages[1:] else ""
    print(*limit[:2], f"{usages[0].cpu:.1f} s", notes, flush=True)
    return Row("limits", limit.title, {"CPU": usages[0].cpu}, notes={"job": limit.job} | notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", default=[""], metavar="PATTERN")
    wanted = re.compile("|".join(parser.parse_args().patterns))
    use_one_thread()
    rows = {(row.case, row.notes["job"]): row for row in kept_rows("limits")}
    with tempfile.TemporaryDirectory() as name:
        every = list(limits(Jobs(Path(name))))
        for limit in every:
            if wanted.search(f"{limit.title} {limit.job}"):
                rows[limit[:2]] = measured(limit, Path(name))
                keep("limits", [rows[each[:2]] for each in every if each[:2] in rows])
    rewrite_pages()


if __name__ == "__main__":
    main()
