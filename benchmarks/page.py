"""The marked regions of docs/performance.md and docs/scale.md, from the kept figures."""

import fcntl
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.record import kept, kept_rows
from benchmarks.timing import Row

PAGES = [Path(__file__).resolve().parents[1] / f"docs/{e}.md" for e in ("performance", "scale")]
STATICS = "our statics"


class Target(NamedTuple):
    """A peer's time over ours must reach `least`. With no peer, our seconds must stay under it."""

    job: str
    table: str
    cases: str  # a regular expression
    peer: str | None
    least: float
    goal: float | None = None
    ours: str = "ours"


TARGETS = (
    Target("`run an4`", "comparison", "an4", "old", 2.44, 4, "new"),
    Target("LibriSpeech, `hmm+sat`", "comparison", "sat", "old", 2.1, 3.15, "new"),
    Target("LibriSpeech, decoding", "comparison", "recognize", "old", 2.89, 6.5, "new"),
    Target("Training, two threads", "threads", "training", "one", 1.75, 1.9, "two"),
    Target("Features of arrays", "features", "array", "librosa", 6),
    Target("Features of WAV", "features", "WAV", "librosa", 6),
    Target("Features of FLAC", "features", "FLAC", "librosa", 6),
    Target("Features of arrays", "features", "array", "auvux-dsp", 1, 2),
    Target("Our FFT, on arrays", "features", "array", "those by scipy.fft", 1.5, ours=STATICS),
    Target("Our FFT, on files", "features", "files", "those by scipy.fft", 1.5, ours=STATICS),
    Target("GMM-HMM, mixtures", "gmmhmm", "fit, 4", "hmmlearn", 50, 100),
    Target("GMM-HMM, mixtures", "gmmhmm", "fit, 4", "hmmlearn scaling", 50, 100),
    Target("GMM-HMM, one Gaussian", "gmmhmm", "fit, 1", "hmmlearn", 10, 20),
    Target("GMM-HMM, one Gaussian", "gmmhmm", "fit, 1", "hmmlearn scaling", 10, 20),
    Target("Alignment", "search", "align", "Kaldi", 2),
    Target("Decoding", "search", "decode", "Kaldi", 2),
    Target("Generation", "generation", "sequence|batch", "nnmnkwii", 5),
    Target("Generation, with gradients", "generation", "backward", "nnmnkwii", 100),
    Target("Kalman smoothing", "kalman", "", "statsmodels", 10),
    Target("Kalman smoothing", "kalman", "", "dynamax", 10),
    Target("AR-HMM E-step", "arhmm", "", "dynamax", 3, 5),
    Target("`trajectory_score`", "trajectory", "", "scipy", 5, 10),
    Target("Factor analysis", "factor", "^Factor", "scikit-learn", 1, 2),
    Target("PCA and SPCA", "factor", "PCA", "scikit-learn", 1, 2),
    Target("`--help`", "commands", "--help", None, 0.3, 0.15, "command"),
    Target("`recognize`, one clip", "commands", "recognize, one clip", None, 1.5, 0.7, "command"),
)  # fmt: skip


def figure(value: float, digits: int = 2) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def spread(values: Iterable[float], unit: str = "", digits: int = 2) -> str:
    """The least and the greatest, or one figure if they look alike."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(figure(v, digits) + unit for v in ordered[:1] + ordered[-1:]))


Cells = dict[str, str]  # a line of a table, by heading


def markdown(lines: Iterable[Cells]) -> str:
    lines = list(lines)
    heads = list(dict.fromkeys(head for line in lines for head in line))
    table = [heads, ["---"] * len(heads), *([e.get(head, "") for head in heads] for e in lines)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table)


def as_ratios(rows: list[Row]) -> Iterator[Cells]:
    """Our speed or time, then each other job's time as a multiple of ours."""
    for table, case, seconds, amount, notes in rows:
        (first, ours), *others = seconds.items()
        unit = "s of audio" if table == "features" else "frames"
        own = {f"{first}, ms": figure(1000 * ours)}
        if amount:
            own = {f"{first}, {unit} a second": figure(amount / ours, 3)}
        ratios = {name: f"{figure(taken / ours)}x" for name, taken in others}
        yield {"case": case} | own | ratios | notes


def as_seconds(rows: list[Row]) -> Iterator[Cells]:
    """Each job's time as it is. Rows that name a `job` have it beside their case."""
    for row in rows:
        job = {"job": row.notes["job"]} if "job" in row.notes else {}
        times = {f"{name}, s": figure(taken, 3) for name, taken in row.seconds.items()}
        yield {"case": row.case} | job | times | row.notes


def by_size(rows: list[Row]) -> Iterator[Cells]:
    """A line for each job, from cases such as "align, one clip", with a cell for each size."""
    columns = {"one clip": "small", "48 clips": "small", "one recording": "one recording"}
    lines: dict[str, Cells] = defaultdict(dict)
    for row in rows:
        job, _, size = row.case.partition(", ")
        if size:
            lines[job][columns.get(size, "large")] = " / ".join(map(figure, row.seconds.values()))
    for job, own in lines.items():
        yield {"job": job, "small": "", "large": ""} | own


def by_model(rows: list[Row]) -> Iterator[Cells]:
    """A line for each kind of static model, with the ranges over its sizes."""
    for kind in dict.fromkeys(row.case.partition("(")[0] for row in rows):
        own = [row for row in rows if row.case.startswith(kind)]
        fit = spread((row.seconds["scikit-learn"] / row.seconds["ours"] for row in own), "x")
        line = {"model": kind, "ours, ms": spread(1000 * row.seconds["ours"] for row in own)}
        line["scikit-learn"] = fit
        for name in own[0].notes:
            unit = "x" * own[0].notes[name].endswith("x")
            line[name] = spread((float(row.notes[name].rstrip("x")) for row in own), unit)
        yield line


LAYOUTS = {"commands": by_size, "factor": by_model} | dict.fromkeys(
    ["comparison", "threads", "scale", "limits", "language"], as_seconds
)


def verdicts(rows: list[Row]) -> Iterator[Cells]:
    for job, table, cases, peer, least, goal, ours in TARGETS:
        own = [row.seconds for row in rows if row.table == table and re.search(cases, row.case)]
        if peer:
            values = [each[peer] / each[ours] for each in own if {peer, ours} <= each.keys()]
        else:
            values = [each[ours] for each in own]
        unit, sign = ("x", 1) if peer else (" s", -1)
        missed = sum(sign * value < sign * least for value in values)
        verdict = "met" if not missed else "**missed**"
        if 0 < missed < len(values):
            verdict += f" in {missed} of {len(values)}"
        if goal and all(sign * value >= sign * goal for value in values):
            verdict = "goal met"
        yield {
            "job": job,
            "beside": (peer or "").removeprefix("those by "),
            "target": f"{least}{unit}",
            "goal": f"{goal}{unit}" if goal else "",
            "measured": spread(values, unit, 3 if table in ("comparison", "threads") else 2),
            "verdict": verdict if values else "not measured",
        }


def joined(rows: Iterable[Row]) -> list[Row]:
    """Merge the two sides of each comparison, which are measured and kept apart."""
    merged: dict[object, Row] = {}
    for number, row in enumerate(rows):
        key = row.case if row.table == "comparison" else number
        if other := merged.get(key):
            row = row._replace(seconds=row.seconds | other.seconds, notes=row.notes | other.notes)
        merged[key] = row
    return list(merged.values())


def updated(page: str) -> str:
    """The page with new text between each ``<!-- speed:NAME -->`` and ``<!-- /speed -->``."""
    records, rows = kept(), joined(kept_rows())
    machines = dict.fromkeys(record["machine"] for record in records)
    versions = dict.fromkeys(" ".join(v) for record in records for v in record["versions"].items())
    texts = {
        "machine": f"{'; '.join(machines)}. {', '.join(versions)}.\n",
        "targets": markdown(verdicts(rows)),
    }
    for table in {row.table for row in rows}:
        layout = LAYOUTS.get(table, as_ratios)
        texts[table] = markdown(layout([row for row in rows if row.table == table]))
    region = re.compile(r"(<!-- speed:(\w+) -->\n).*?(?=<!-- /speed -->)", re.DOTALL)
    return region.sub(lambda found: found[1] + texts.get(found[2], "Not measured.\n"), page)


def rewrite_pages() -> None:
    """Bring the pages up to date. Runs that end at the same time take turns."""
    for page in PAGES:
        with page.open("r+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            text = updated(file.read())
            file.seek(0)
            file.write(text)
            file.truncate()
