"""The results table, as text, CSV and LaTeX, and the finding in a sentence."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from deltaspeech.experiment.report.verdicts import SIGNIFICANT, controls_note, headline, joined
from deltaspeech.plots.wording import printable

HEADINGS = (
    "system", "errors", "rate %", "95% interval", "p vs hmm", "oracle", "log p statics",
    "augmented", "parameters", "train s", "decode s",
)  # fmt: skip
LEGEND = (
    "oracle: errors left if the best of the system's candidates were always chosen.",
    "log p statics: nats per frame, given the transcript; higher is better.",
    "augmented: not densities, and not comparable even with each other; rank by statics only.",
)

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
)


def table_rows(results: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """A row of text per system. Densities over the two spaces never share a column."""
    rows: list[tuple[str, ...]] = []
    for system, row in results["systems"].items():
        density, p = row["log_density_per_frame"], row["p_against_hmm"]
        shown = "" if density is None else f"{density:.2f}"
        rows.append((
            system,
            f"{row['errors']}/{row['tokens']}",
            f"{100 * row['error_rate']:.2f}",
            "{:.2f}-{:.2f}".format(*(100 * end for end in row["interval"])),
            "" if p is None else p_cell(p),
            "" if row["oracle_errors"] is None else str(row["oracle_errors"]),
            *(shown if row["density_over"] == space else "" for space in ("statics", "augmented")),
            f"{row['parameters']:,}",
            f"{row['train_seconds']:.1f}",
            f"{row['decode_seconds']:.1f}",
        ))  # fmt: skip
    return rows


def caption(results: Mapping[str, Any]) -> str:
    """Say what was tested on what."""
    seen = {
        True: "Test speakers were seen in training.",
        False: "Test speakers were not seen in training.",
        None: "It is not known whether test speakers were seen in training.",
    }[results["test_speakers_seen"]]
    return " ".join(
        filter(None, [results["note"], results["split"], seen, describe_scoring(results)])
    )


def describe_scoring(results: Mapping[str, Any]) -> str:
    """Return a sentence that says that errors are counted in characters, if they are."""
    if results.get("scored_as") != "characters":
        return ""
    return (
        "Text in scripts without spaces is scored as characters: rates are character error rates."
    )


def text_table(results: Mapping[str, Any]) -> str:
    lines = aligned([HEADINGS, *table_rows(results)])
    opening = filter(None, [caption(results), headline(results)])
    return "\n".join([*opening, "", *lines, "", *_notes(results)])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def _notes(results: Mapping[str, Any]) -> list[str]:
    notes = [controls_note(results), *other_tests(results), method(results), *LEGEND]
    return list(filter(None, notes))


def other_tests(results: Mapping[str, Any]) -> list[str]:
    """A sentence for each paired test that is not against hmm."""
    errors = {system: row["errors"] for system, row in results["systems"].items()}
    return [
        f"{test['system']} against {test['against']}: {errors[test['system']]} errors against "
        f"{errors[test['against']]}, {_p(test['p'])}."
        for test in results["paired_tests"]
        if test["against"] != "hmm"
    ]


def finding(results: Mapping[str, Any]) -> str:
    """Say which system made the fewest errors, and whether its lead is significant."""
    rows = results["systems"]
    ranked = sorted(rows, key=lambda system: rows[system]["errors"])
    best = [system for system in ranked if rows[system]["errors"] == rows[ranked[0]]["errors"]]
    top = rows[best[0]]
    count = f"{top['errors']:,} in {top['tokens']:,} tokens ({top['error_rate']:.2%})"
    if len(rows) == 1:
        return f"{best[0]}, the only system tested, had an error count of {count}."
    if len(best) == len(rows):
        return f"No system won: each had an error count of {count}."
    names = joined(best)
    opening = f"{names} {'made' if len(best) == 1 else 'tied for'} the fewest errors, {count}"
    ours = "hmm" if "hmm" in best else best[0]
    other = "hmm" if "hmm" in rows and ours != "hmm" else ranked[len(best)]
    for test in results["paired_tests"]:
        if {test["system"], test["against"]} == {ours, other}:
            verdict = "significant" if test["p"] < SIGNIFICANT else "not significant"
            lead = "the gap" if len(best) == 1 else f"the gap from {ours}"
            return (
                f"{opening}; {lead} to {other}, with {rows[other]['errors']:,} "
                f"({rows[other]['error_rate']:.2%}), is {verdict} ({_p(test['p'])})."
            )
    return f"{opening}."


def method(results: Mapping[str, Any]) -> str:
    """Say how the intervals and p values were made."""
    if results["resampled"] == "utterances":
        return (
            "Intervals are bootstrapped over utterances; p is from a paired sign-flip test over "
            "the same, corrected for the number of tests."
        )
    if results["resampled_count"] == 1:
        return (
            "One test speaker says nothing of how speakers differ, so the intervals are open and "
            "no gap is significant. Test on more, as --folds speakers does."
        )
    return (
        f"Intervals are t intervals over the {results['resampled_count']} test speakers; p is "
        "from a paired t test over the same, corrected for the number of tests."
    )


def csv_table(results: Mapping[str, Any]) -> str:
    """Return the table unrounded, with rates as fractions. Every row carries the caption."""
    rows = []
    for system, row in results["systems"].items():
        density, statics = row["log_density_per_frame"], row["density_over"] == "statics"
        rows.append(
            {"system": system}
            | {key: row[key] for key in ("errors", "tokens", "error_rate")}
            | dict(zip(("interval_low", "interval_high"), row["interval"]))
            | {key: row[key] for key in ("p_against_hmm", "oracle_errors", "undecoded")}
            | {"log_density_statics": density if statics else None}
            | {"augmented_not_comparable": None if statics else density}
            | {key: row[key] for key in ("parameters", "train_seconds", "decode_seconds")}
            | {"note": caption(results)}
            | {key: row[key] for key in ("control", "p_against_control")}
        )
    return csv_text([list(rows[0]), *(row.values() for row in rows)])


def csv_speakers(speakers: Mapping[str, Mapping[str, Sequence[int]]], note: str) -> str:
    rows = [
        (speaker, system, *counts, note)
        for system, own in speakers.items()
        for speaker, counts in own.items()
    ]
    return csv_text([("speaker", "system", "errors", "tokens", "note"), *rows])


def latex_table(results: Mapping[str, Any]) -> str:
    """Return the table as a float for a paper. It needs the booktabs package."""

    def escaped(text: str) -> str:
        return " ".join(printable(text).split()).translate(_LATEX)

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    rows = []
    for row in table_rows(results):
        cells = [escaped(row[0]), *(escaped(cell).replace("-", "$-$") for cell in row[1:])]
        cells[HEADINGS.index("95% interval")] = row[3].replace("-", "--")
        rows.append(line(cells))
    words = " ".join([caption(results), *_notes(results)])
    return "\n".join([
        r"% Needs \usepackage{booktabs}", r"\begin{table*}", r"\centering\footnotesize",
        r"\setlength{\tabcolsep}{3pt}", rf"\caption{{{escaped(words)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(HEADINGS) - 1)}}}", r"\toprule",
        line(map(escaped, HEADINGS)), r"\midrule", *rows, r"\bottomrule", r"\end{tabular}",
        r"\end{table*}", "",
    ])  # fmt: skip


def p_cell(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(tuple("=+-@")) + printable(value)

    out = io.StringIO()
    csv.writer(out).writerows(map(cell, row) for row in rows)
    return out.getvalue()
