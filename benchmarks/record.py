"""Running one part of the benchmarks, and keeping its figures with what they were measured on."""

import json
import os
import platform
import re
from collections.abc import Iterable, Iterator
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.timing import Row
from deltaspeech.runtime.files import write_text

FOLDER = Path(__file__).resolve().with_name("results")
PARTS = (
    "features", "gmmhmm", "kaldi", "trajectory", "generation", "dynamics", "factor", "commands",
    "systems", "language", "threads",
)  # fmt: skip
_PACKAGES = (
    "numpy", "scipy", "numba", "librosa", "auvux-dsp", "kaldi-native-fbank", "hmmlearn",
    "statsmodels", "dynamax", "scikit-learn", "nnmnkwii",
)  # fmt: skip


def use_one_thread() -> None:
    """Confine the BLAS and OpenMP of the processes that start from now on."""
    os.environ |= {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}"


def measure(part: str) -> None:
    """Run the `rows` of the module of that name, and keep them."""
    if rows := list(shown(import_module(f"benchmarks.{part}").rows())):
        keep(part, rows)


def shown(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        print(f"{row.table}: {row.case}: {_rounded(row).seconds}", *row.notes.items(), flush=True)
        yield row


def keep(name: str, rows: Iterable[Row]) -> None:
    """Replace the figures of that name. The file is whole at every moment, for other runs."""
    present = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = {"Python": platform.python_version()}
    versions |= {package: present[package] for package in _PACKAGES if package in present}
    listed = [_rounded(row)._asdict() for row in rows]
    record = {"machine": machine(), "versions": versions, "rows": listed}
    write_text(FOLDER / f"{name}.json", json.dumps(record, indent=1) + "\n")


def kept(pattern: str = "*") -> list[dict]:
    return [json.loads(path.read_text()) for path in sorted(FOLDER.glob(f"{pattern}.json"))]


def kept_rows(pattern: str = "*") -> list[Row]:
    return [Row(**row) for record in kept(pattern) for row in record["rows"]]


def _rounded(row: Row) -> Row:
    return row._replace(seconds={job: float(f"{value:.4g}") for job, value in row.seconds.items()})
