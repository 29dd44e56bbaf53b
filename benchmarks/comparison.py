"""Whole jobs in CPU seconds on one thread, with their errors, for this code or an older commit.

    python -m benchmarks.comparison [JOB...] [--old CHECKOUT] [--work DIR]

A run times one side: this checkout, or with ``--old`` another, as made by ``git worktree add``.
Runs for different jobs or sides may go on at the same time. Each job is first done on a few
utterances, which compiles its kernels.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import deltaspeech as ds
from benchmarks import an4
from benchmarks.page import rewrite_pages
from benchmarks.record import keep, shown, use_one_thread
from benchmarks.timing import Row
from benchmarks.usage import Usage, command_usage
from deltaspeech.language.edits import count_errors

ROOT = Path(__file__).resolve().parents[1]
AN4_SYSTEMS = "hmm,hmm+z,trajectory,arhmm,lds,hmm-statics,hmm+sat,combined"


@dataclass(frozen=True)
class Side:
    """A checkout, and the folder in which its commands run."""

    checkout: Path
    folder: Path

    def run(self, *arguments: object) -> Usage:
        environment = os.environ | {"PYTHONPATH": str(self.checkout)}
        return command_usage(*arguments, "--jobs", 1, cwd=self.folder, env=environment)

    def compare(self, out: str, systems: str, *arguments: object) -> tuple[float, int]:
        """The CPU seconds of `run` or `compare` from the start, and the sum of systems' errors."""
        shutil.rmtree(self.folder / out, ignore_errors=True)
        usage = self.run(*arguments, "--systems", systems, "--out", out)
        results = json.loads((self.folder / out / "results.json").read_text())["systems"]
        errors = {name: results[name]["errors"] for name in systems.split(",")}
        print(f"{out}: {usage.cpu:.1f} CPU s, errors {errors}", flush=True)
        return usage.cpu, sum(errors.values())

    def manifest(self, name: str, utterances: Iterable[ds.Utterance]) -> str:
        rows = (f"{e.id},{e.path.absolute()},{e.text},{e.speaker}\n" for e in utterances)
        (self.folder / f"{name}.csv").write_text("id,path,text,speaker\n" + "".join(rows))
        return f"{name}.csv"


class Phones:
    """The corpora and the lexicon of the recipe `librispeech`, as files that any version reads."""

    def __init__(self, side: Side) -> None:
        parts = runpy.run_path(str(ROOT / "recipes" / "librispeech.py"))["phone_corpora"]()
        phones = sorted({phone for part in parts for each in part for phone in each.words})
        (side.folder / "phones.txt").write_text("".join(f"{each} {each}\n" for each in phones))
        self.references = {each.id: each.text.lower().split() for each in parts[2]}
        self.train, self.dev, self.test = map(side.manifest, ("train", "dev", "test"), parts)
        few = [*parts[0][:6], *parts[0][-6:]], parts[1][:1], parts[2][:2]
        train, dev, self.few = map(side.manifest, ("few-train", "few-dev", "few-test"), few)
        self.options = "--lexicon", "phones.txt", "--dev", self.dev
        self.small = "compare", train, self.few, "--lexicon", "phones.txt", "--dev", dev


def whole_an4(side: Side) -> tuple[float, int]:
    train, test = an4.corpus("train")[:60], an4.corpus("test")[:6]
    few = side.manifest("an4-train", train), side.manifest("an4-test", test)
    side.compare("an4-warming", AN4_SYSTEMS, "compare", *few, *an4.as_options(an4.language()))
    return side.compare("an4", AN4_SYSTEMS, "run", "an4", "--data", ds.fetch("an4").absolute())


def whole_librispeech(side: Side) -> tuple[float, int]:
    """A checkout that lacks the recipe runs the same comparison from manifests."""
    phones = Phones(side)
    side.compare("librispeech-warming", "hmm+sat", *phones.small)
    if (side.checkout / "recipes" / "librispeech.py").exists():
        return side.compare("librispeech", "hmm+sat", "run", "librispeech")
    corpora = phones.train, phones.test
    return side.compare("librispeech", "hmm+sat", "compare", *corpora, *phones.options)


def decoding(side: Side) -> tuple[float, int]:
    """Training is not timed. It takes what it can from the stages of `whole_librispeech`."""
    phones, stages = Phones(side), side.folder / "librispeech" / "stages"
    if stages.is_dir():
        shutil.copytree(stages, side.folder / "hmm.model.stages", dirs_exist_ok=True)
    side.run("train", phones.train, *phones.options, "--out", "hmm.model")
    side.run("recognize", "hmm.model", phones.few)
    usage = side.run("recognize", "hmm.model", phones.test)
    heard = {name: words for name, *words in map(str.split, usage.output.splitlines())}
    pairs = ((said, heard[name]) for name, said in phones.references.items())
    return usage.cpu, sum(count_errors(*pair) for pair in pairs)


JOBS = {
    "an4": ("`run an4`", whole_an4),
    "librispeech": ("`run librispeech --systems hmm+sat`", whole_librispeech),
    "decoding": ("`recognize`, `hmm`", decoding),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("jobs", nargs="*", default=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--old", type=Path, metavar="CHECKOUT")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the jobs' files here")
    options = parser.parse_args()
    if unknown := sorted(set(options.jobs) - JOBS.keys()):
        parser.error(f"no job is called {unknown[0]}; there are {', '.join(JOBS)}")
    use_one_thread()
    name, checkout, notes = "new", ROOT, {}
    if options.old:
        name, checkout = "old", options.old.resolve()
        commit = ["git", "-C", checkout, "rev-parse", "--short", "HEAD"]
        notes = {"old": subprocess.check_output(commit, text=True).strip()}
    with tempfile.TemporaryDirectory() as scratch:
        side = Side(checkout, Path(options.work or scratch, name).absolute())
        side.folder.mkdir(parents=True, exist_ok=True)
        for job in options.jobs:
            title, run = JOBS[job]
            seconds, errors = run(side)
            own = notes | {f"{name} errors": f"{errors:,}"}
            row = Row("comparison", title, {name: seconds}, notes=own)
            keep(f"comparison-{list(JOBS).index(job)}-{name}", shown([row]))
            rewrite_pages()


if __name__ == "__main__":
    main()
