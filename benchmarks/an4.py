"""AN4's audio as the inputs of whole jobs, and the two ways to run a job on it."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import deltaspeech as ds
from benchmarks.timing import Job, Row, best_seconds

RATE = 16_000


class Spoken(NamedTuple):
    samples: np.ndarray
    text: str
    speaker: str


class Saved(NamedTuple):
    """A manifest in a folder of its own, with the audio, 0.wav and so on, and Kaldi's wav.scp."""

    size: str
    manifest: Path
    seconds: float

    def beside(self, name: str) -> Path:
        return self.manifest.with_name(name)

    def timed(self, job: str, ways: dict[str, Job], repeats: int) -> Row:
        return Row("commands", f"{job}, {self.size}", best_seconds(ways, repeats), self.seconds)


def program(*arguments: object, **options) -> Job:
    words = list(map(str, arguments))
    return partial(subprocess.run, words, check=True, capture_output=True, **options)


def command(*arguments: object, **options) -> Job:
    return program(sys.executable, "-m", "deltaspeech", *arguments, **options)


def language() -> dict[str, Path]:
    """AN4's dictionary and language model, as keywords."""
    etc = ds.fetch("an4") / "etc"
    return {"lexicon": etc / "an4.dic", "lm": etc / "an4.lm"}


def as_options(keywords: dict[str, object]) -> list[object]:
    """The command line's spelling of keywords, `settings` among them."""
    pairs = [(key, value) for key, value in keywords.items() if key != "settings"]
    pairs += [("set", f"{key}={value}") for key, value in keywords.get("settings", {}).items()]
    return [part for key, value in pairs for part in (f"--{key}", value)]


def corpus(part: str) -> ds.Corpus:
    return ds.Corpus.load(ds.fetch("an4") / "etc" / f"an4_{part}.fileids")


def read(part: str) -> list[Spoken]:
    return [Spoken(each.read()[0], each.text, each.speaker) for each in corpus(part)]


def joined(clips: list[Spoken]) -> list[Spoken]:
    samples, texts, _ = zip(*clips)
    return [Spoken(np.concatenate(samples), " ".join(texts), "all")]


def save(parent: Path, size: str, clips: list[Spoken], suffix: str = "wav") -> Saved:
    (folder := parent / f"{size.replace(' ', '-')}-{suffix}").mkdir()
    manifest, scp = "path,text,speaker\n", ""
    for n, (samples, text, speaker) in enumerate(clips):
        soundfile.write(folder / f"{n}.{suffix}", samples, RATE)
        manifest += f"{n}.{suffix},{text},{speaker}\n"
        scp += f"{n} {folder}/{n}.{suffix}\n"
    (folder / "corpus.csv").write_text(manifest)
    (folder / "wav.scp").write_text(scp)
    return Saved(size, folder / "corpus.csv", sum(len(each.samples) for each in clips) / RATE)


def training(job: str, saved: Saved, repeats: int, **keywords: object) -> Row:
    """Time `train`, and leave the model beside the manifest."""
    keywords |= language() | {"out": saved.beside("model"), "jobs": 1}
    ways = {
        "command": command("train", saved.manifest, *as_options(keywords)),
        "Python": partial(ds.train, saved.manifest, **keywords),
    }
    return saved.timed(job, ways, repeats)


def recognizing(job: str, saved: Saved, model: Path, repeats: int) -> Row:
    """Time `recognize`. A lone file is given as it is, without its transcript and speaker."""
    first, *others = ds.Corpus.load(saved.manifest)
    source = saved.manifest if others else first.path
    ways = {
        "command": command("recognize", model, source, "--jobs", 1),
        "Python": partial(ds.load(model).transcribe, source, jobs=1),
    }
    return saved.timed(job, ways, repeats)
