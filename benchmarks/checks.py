"""Accuracy beyond the recipes: lone and long files, confidence, word boundaries and the search.

    python -m benchmarks.checks [--commands DIRECTORY] [--ctm FILE]

DIRECTORY holds manifests of Speech Commands: train.csv, dev.csv and other.csv. The CTM is another
aligner's for the AN4 test set. Figures go to docs/results/checks.json, where a table whose input is
not given stays as it is.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

import deltaspeech as ds
from benchmarks.usage import command_usage
from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.corpus.split import by_speaker
from deltaspeech.language.edits import count_errors
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Graphs
from deltaspeech.trellis.options import SearchOptions

THRESHOLDS = 0, 0.5, 0.8, 0.95


def all_digits() -> ds.Corpus:
    return ds.Corpus.load(ds.fetch("fsdd"), "recordings/{text}_{speaker}_*.wav")


def fsdd() -> tuple[ds.Corpus, ds.Corpus]:
    """The official split, with the test files' speakers withheld."""
    corpus = all_digits()
    test = {each.id for each in corpus if int(each.path.stem.rpartition("_")[2]) < 5}
    lone = ds.Corpus(replace(each, speaker=None) for each in corpus if each.id in test)
    return corpus.filter(lambda each: each.id not in test), lone


def lone_files() -> list[list]:
    (train, test), rows = fsdd(), [["system", "errors"]]
    for system in "hmm", "trajectory":
        found = ds.train(train, system).transcribe(test)
        rows.append([system, f"{sum(a.text != b.text for a, b in zip(found, test))}/{len(test)}"])
    return rows


def rejection() -> list[list]:
    (train, test), rng = fsdd(), np.random.default_rng(1)
    model = ds.train(train.filter(lambda each: each.text < "7"))
    with tempfile.TemporaryDirectory() as folder:
        for n in range(100):
            noise = lfilter([1], [1, -rng.uniform(-0.5, 0.99)], rng.normal(size=8000))
            soundfile.write(f"{folder}/{n}.wav", 0.3 * (n > 0) * noise / abs(noise).max(), 8000)
        known, unknown = test.filter(lambda e: e.text < "7"), test.filter(lambda e: e.text >= "7")
        groups = [model.transcribe(inputs) for inputs in (known, unknown, folder)]
    rows = [["--reject", "known digits rejected", "unknown digits accepted", "noise accepted"]]
    for threshold in THRESHOLDS:
        taken = [sum(bool(e.text) and e.confidence >= threshold for e in each) for each in groups]
        counts = len(known) - taken[0], *taken[1:]
        rows.append([threshold, *(f"{n}/{len(each)}" for n, each in zip(counts, groups))])
    return rows


def measure_commands(directory: Path) -> list[list]:
    """Train on all clips and on ten a word, and test on lone files and a stream of sentences."""
    train, dev, other = (ds.Corpus.load(directory / f"{n}.csv") for n in ("train", "dev", "other"))
    shuffled = [train[index] for index in np.random.default_rng(0).permutation(len(train))]
    words = sorted({utterance.text or "" for utterance in train})
    few = [u for word in words for u in [u for u in shuffled if u.text == word][:10]]
    sentences = ds.Corpus.load(ds.fetch("cmu_us_slt_arctic"))[:100]
    header = ["training clips", "errors", "correct at 5% false accepts"]
    rows = [[*header, "at 0.5: correct rejected", "other words accepted", "false alarms"]]
    for utterances in train, few:
        model = ds.train(ds.Corpus(utterances))
        known, unknown = (model.transcribe([u.path for u in part]) for part in (dev, other))
        correct = np.array([r.confidence for r, u in zip(known, dev) if r.text == u.text])
        impostors = np.array([result.confidence for result in unknown])
        stream = model.stream(16000, reject=0.5)
        live = [r for u in sentences for r in stream.push(np.pad(u.read()[0], 4000))]
        fractions = (
            np.sum(correct > np.quantile(impostors, 0.95)) / len(dev),
            np.mean(correct < 0.5),
            np.mean(impostors >= 0.5),
        )
        rows.append(
            [
                len(utterances),
                f"{len(dev) - len(correct)}/{len(dev)}",
                *(f"{fraction:.0%}" for fraction in fractions),
                sum(bool(result.text) for result in live + stream.flush()),
            ]
        )
    return rows


def uneven(clips: Iterable[ds.Utterance]) -> Iterator[np.ndarray]:
    """Each clip, up to 30 dB down, with a pause of 0.5 to 1 s after it and faint noise in both."""
    rng = np.random.default_rng(0)
    for each in clips:
        samples, rate = each.read()
        padded = np.pad(samples, (0, round(rate * rng.uniform(0.5, 1))))
        yield padded * 10 ** (-rng.uniform(0, 30) / 20) + rng.normal(0, 1e-5, len(padded))


def long_recordings(hours: float = 3) -> list[list]:
    """The test clips as files, as one recording, and over and over. Costs are less start-up."""
    train, test = fsdd()
    shuffled = [test[n] for n in np.random.default_rng(0).permutation(len(test))]
    parts, words = list(uneven(shuffled)), [each.text for each in shuffled]
    seconds = sum(map(len, parts)) / 8000
    with tempfile.TemporaryDirectory() as name:
        folder, repeats = Path(name), round(3600 * hours / seconds)
        model = ds.train(train, out=folder / "model")
        (folder / "clips").mkdir()
        for n, part in enumerate(parts * 5):
            soundfile.write(folder / f"clips/{n}.wav", part, 8000)
        with soundfile.SoundFile(folder / "long.wav", "w", 8000, 1) as file:
            for part in parts * repeats:
                file.write(part)
        start, clips, whole = (
            command_usage("recognize", folder / "model", folder / each, "--jobs", 1)
            for each in ("clips/0.wav", "clips", "long.wav")
        )
    alone = sum(found.text != each.text for found, each in zip(model.transcribe(test), test))
    joined = count_errors(words, model.recognize(np.concatenate(parts), 8000).split())
    return [["input", "errors", "CPU s an hour", "peak MB"]] + [
        [
            title,
            f"{errors}/{len(words)}",
            f"{(usage.cpu - start.cpu) * 3600 / (n * seconds):.1f}",
            round(usage.megabytes),
        ]
        for title, errors, usage, n in [
            ("clips", alone, clips, 5),
            ("one recording", joined, whole, repeats),
        ]
    ]


def confidence() -> list[list]:
    """On speakers that training has not heard, with their labels and as lone files."""
    etc = ds.fetch("an4") / "etc"
    an4 = [ds.Corpus.load(etc / f"an4_{part}.fileids").normalized() for part in ("train", "test")]
    corpora = {
        "FSDD": (by_speaker(all_digits()), {}),
        "AN4": ([an4], {"lexicon": etc / "an4.dic", "lm": etc / "an4.lm"}),
    }
    rows = [["utterances", "right", "mean confidence", "right, under 0.5", "wrong, under 0.5"]]
    for name, (splits, options) in corpora.items():
        trials: dict[str, list] = {"by speaker": [], "lone files": []}
        for train, test in splits:
            model = ds.train(train, **options)
            for own, inputs in zip(trials.values(), (test, [each.path for each in test])):
                pairs = zip(model.transcribe(inputs), test)
                own += [(found.confidence, found.text == each.text) for found, each in pairs]
        for kind, own in trials.items():
            values, right = map(np.array, zip(*own))
            under = [f"{np.sum(values[some] < 0.5)}/{some.sum()}" for some in (right, ~right)]
            rows.append([f"{name}, {kind}", f"{right.mean():.3f}", f"{values.mean():.3f}", *under])
    return rows


def boundaries(ctm: str) -> list[list]:
    etc = ds.fetch("an4") / "etc"
    model = ds.train(etc / "an4_train.fileids", lexicon=etc / "an4.dic", settings={"lm_weight": 14})
    theirs: dict[str, list[float]] = {}
    for name, _, start, length, _ in map(str.split, Path(ctm).read_text().splitlines()):
        theirs.setdefault(name, []).extend([float(start), float(start) + float(length)])
    aligned = model.align(ds.Corpus.load(etc / "an4_test.fileids"))
    gaps = np.concatenate(
        [abs(np.ravel([w[1:3] for w in e.words]) - theirs[e.id]) for e in aligned]
    )
    shares = [f"{np.mean(gaps <= limit + 1e-6):.1%}" for limit in (0.02, 0.05)]
    return [["word starts and ends", "within 20 ms", "within 50 ms"], [len(gaps), *shares]]


def search(cases: int = 200, n_frames: int = 9) -> list[list]:
    """Random three-state ergodic models with Kaldi's windows, against all 3^9 paths."""
    rng, flat, problems = np.random.default_rng(0), np.full(3, 1 / 3), []
    graph = Graphs.of_chain(flat, np.tile(flat, (3, 1)), np.ones(3))
    every = Ragged.of(np.array(list(itertools.product(range(3), repeat=n_frames))))
    for _ in range(cases):
        gaussians = Mixtures.single(rng.normal(size=(3, 6)), rng.uniform(0.2, 2, (3, 6)))
        model = NormalizedHMM.of(HMM(ds.Windows.kaldi(), gaussians))
        statics = Ragged.of([rng.normal(size=(n_frames, 2)).astype(np.float32)])
        best = model.experts.log_densities(statics, every, np.zeros(len(every), int)).max()
        batch = Batch(statics, graph, np.zeros(1, int))
        model.densities(batch, Decoder(model.hmm))  # Compiles, and fills the model's tables.
        problems.append((model, batch, best))
    rows = [["width", "optimum found", "mean shortfall, nats", "CPU ms a case"]]
    for width in 0, 10, 30, 100, 1000:
        search, start = (
            SearchOptions(np.inf, margin=1e6, candidates=1, width=width),
            time.process_time(),
        )
        short = np.array(
            [
                best - m.densities(b, Decoder(m.hmm, options=search)).acoustic[0]
                for m, b, best in problems
            ]
        )
        cost = 1000 * (time.process_time() - start) / cases
        found = f"{np.sum(short < 1e-3)}/{cases}"
        rows.append([width or "0 (Viterbi)", found, f"{short.clip(0).mean():.3f}", f"{cost:.1f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=Path)
    parser.add_argument("--ctm")
    arguments = parser.parse_args()
    path = Path(__file__).resolve().parents[1] / "docs/results/checks.json"
    tables = json.loads(path.read_text())
    tables |= {
        "lone": lone_files(),
        "rejection": rejection(),
        "long": long_recordings(),
        "confidence": confidence(),
        "search": search(),
    }
    if arguments.commands:
        tables["commands"] = measure_commands(arguments.commands)
    if arguments.ctm:
        tables["boundaries"] = boundaries(arguments.ctm)
    path.write_text(json.dumps(tables, indent=1) + "\n")
    print(*(row for table in tables.values() for row in table), sep="\n")


if __name__ == "__main__":
    main()
