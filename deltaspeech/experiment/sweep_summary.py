"""A sweep's rows summed up: averaged over seeds, with the best marked, and grouped for plotting.

A row has `values`, which maps each varied key to its value, and `system`, and then its figures.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from deltaspeech.experiment.grid import Point

Row = Mapping[str, Any]

MOST_PANELS = 8  # against one key, or against the parameters
MEASURES = "errors", "density"


class Panel(NamedTuple):
    """The rows that are drawn against one key, while the others are held at some values."""

    name: str
    key: str  # or "parameters"
    held: Point
    rows: Sequence[Row]


def averaged(rows: Iterable[Row], keys: Sequence[str]) -> list[dict[str, Any]]:
    """Return a row for each system and point but for the seed, with the mean of each figure.

    `seed_error_rates` has the rates that were averaged. A figure that any seed lacks is None.
    """
    found = []
    for values, alike in grouped(rows, [key for key in keys if key != "seed"]):
        for system in dict.fromkeys(row["system"] for row in alike):
            own = [row for row in alike if row["system"] == system]
            columns = {name: [row[name] for row in own] for name in own[0]}
            names = [name for name in columns if name not in ("values", "system", "folder")]
            found.append(
                {"values": values, "system": system}
                | {name: None if None in columns[name] else fmean(columns[name]) for name in names}
                | {"seed_error_rates": columns["error_rate"], "folders": columns["folder"]}
            )
    return found


def with_best(averages: Sequence[Row], choices: Collection[str]) -> list[dict[str, Any]]:
    """Set `best` on each system's row with the lowest error rate on development data.

    Rows compete if they differ only in the keys of `choices`. Of equals, the smallest model wins.
    """
    best = []
    others = [key for key in averages[0]["values"] if key not in choices]
    for _, alike in grouped(averages, others) if choices else ():
        for system in dict.fromkeys(row["system"] for row in alike):
            own = [row for row in alike if row["system"] == system]
            if all(row["dev_error_rate"] is not None for row in own):
                best.append(min(own, key=lambda row: (row["dev_error_rate"], row["parameters"])))
    return [{**row, "best": any(row is each for each in best)} for row in averages]


def grouped(rows: Iterable[Row], keys: Sequence[str]) -> list[tuple[Point, list[Row]]]:
    """Return each combination of these keys' values with its rows, in the order of the sweep."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row["values"][key] for key in keys)].append(row)
    return [(dict(zip(keys, values)), alike) for values, alike in groups.items()]


def panels(results: Mapping[str, Any]) -> Iterator[Panel]:
    """Yield what is drawn against each key, and then against the parameters.

    Seeds are averaged, unless nothing else was varied. Where the other keys have more than
    `MOST_PANELS` combinations, so many are taken at even steps.
    """
    keys, choices = [key for key in results["keys"] if key != "seed"], results["choices"]
    rows = results["averages" if keys else "rows"]
    axes = [(key, [other for other in keys if other != key]) for key in keys or ["seed"]]
    axes.append(("parameters", [key for key in keys if choices and key not in choices]))
    for axis, (key, others) in enumerate(axes, 1):
        groups = grouped(rows, others)
        count = min(len(groups), MOST_PANELS)
        for number in range(count):
            held, own = groups[number * (len(groups) - 1) // max(count - 1, 1)]
            yield Panel(f"{axis}-{number + 1}", key, held, own)


def figure_names(n_keys: int) -> list[str]:
    """Return every name that a figure of a sweep over so many keys may have."""
    return [
        f"{measure}-{axis}-{number}"
        for measure in MEASURES
        for axis in range(1, n_keys + 2)
        for number in range(1, MOST_PANELS + 1)
    ]
