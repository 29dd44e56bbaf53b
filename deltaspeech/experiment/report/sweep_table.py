"""A sweep's table, as text and CSV, and its best points in sentences."""

from collections.abc import Mapping
from typing import Any

from deltaspeech.experiment.grid import describe
from deltaspeech.experiment.report.table import aligned, csv_text, describe_scoring
from deltaspeech.experiment.sweep_summary import Row

_HEADINGS = "errors", "rate %", "95% interval", "dev rate %", "log p statics", "parameters"


def table_rows(results: Mapping[str, Any]) -> tuple[list[str], list[tuple[Row, list[str]]]]:
    """Return the headings, and each averaged row with its cells. Empty columns are left out."""
    averages = results["averages"]
    systems = list(dict.fromkeys(row["system"] for row in averages))
    rows = sorted(averages, key=lambda row: systems.index(row["system"]))
    headings, lines = ["system", *rows[0]["values"], *_HEADINGS], list(map(_cells, rows))
    used = [n for n, column in enumerate(zip(*lines)) if any(column)]
    return [headings[n] for n in used], [(r, [c[n] for n in used]) for r, c in zip(rows, lines)]


def caption(results: Mapping[str, Any]) -> str:
    """Say what was varied, on what data."""
    count = len({row["folder"] for row in results["rows"]})
    seeds = len(results["averages"][0]["folders"])
    sentences = [
        results["split"],
        f"{count} point{'s' * (count > 1)}, over {', '.join(results['keys'])}.",
        f"Figures are means over {seeds} seeds." * (seeds > 1),
        describe_scoring(results),
    ]
    return " ".join(filter(None, sentences))


def best_points(results: Mapping[str, Any]) -> list[str]:
    """A sentence for each row that was chosen on development data."""
    sentences = []
    for row, _ in table_rows(results)[1]:
        if row["best"]:
            chosen = {key: row["values"][key] for key in results["choices"]}
            held = {key: value for key, value in row["values"].items() if key not in chosen}
            sentences.append(
                f"{row['system']}{f' with {describe(held)}' if held else ''} is best on "
                f"development data at {describe(chosen)} ({row['dev_error_rate']:.2%}); its test "
                f"errors there are {_count(row['errors'])} ({row['error_rate']:.2%})."
            )
    if results["choices"] and not sentences:
        return ["No best point is named, since no development data could be spared."]
    return sentences


def text_sweep(results: Mapping[str, Any]) -> str:
    headings, rows = table_rows(results)
    table = [[*headings, ""], *([*cells, "best on dev" * row["best"]] for row, cells in rows)]
    opening = f"{results['note']} {caption(results)}".strip()
    return "\n".join([opening, "", *aligned(table), "", *best_points(results)]).rstrip()


def csv_sweep(results: Mapping[str, Any]) -> str:
    """A row for each point and system, unrounded, with rates as fractions."""
    best = {(f, r["system"]) for r in results["averages"] if r["best"] for f in r["folders"]}
    names = [name for name in results["rows"][0] if name != "values"]
    lines = [
        [
            *row["values"].values(), *(row[name] for name in names),
            int((row["folder"], row["system"]) in best), results["note"],
        ]
        for row in results["rows"]
    ]  # fmt: skip
    return csv_text([[*results["keys"], *names, "best_on_dev", "note"], *lines])


def _cells(row: Row) -> list[str]:
    dev, density = row["dev_error_rate"], row["log_density_statics"]
    return [
        row["system"],
        *map(str, row["values"].values()),
        f"{_count(row['errors'])}/{_count(row['tokens'])}",
        f"{100 * row['error_rate']:.2f}",
        f"{100 * row['interval_low']:.2f}-{100 * row['interval_high']:.2f}",
        "" if dev is None else f"{100 * dev:.2f}",
        "" if density is None else f"{density:.2f}",
        f"{row['parameters']:,.0f}",
    ]


def _count(mean: float) -> str:
    return f"{mean:.1f}".removesuffix(".0")
