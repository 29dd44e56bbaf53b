"""Fill the pages' tables from docs/results/: ``python docs/tables.py``.

A table stands between ``<!-- results:NAME -->`` and ``<!-- /results -->``.
"""

import json
import re
from pathlib import Path

from deltaspeech.experiment.report.table import HEADINGS, caption, p_cell, table_rows
from deltaspeech.experiment.synthesis.study import Study

DOCS = Path(__file__).resolve().parent
PAGES = DOCS.parent / "README.md", DOCS / "results.md"
REGION = re.compile(r"(<!-- results:([\w-]+) -->\n).*?(<!-- /results -->)", re.DOTALL)
HEADLINES = {
    "fsdd": "FSDD digits, official split",
    "fsdd-speakers": "FSDD digits, unseen speakers",
    "an4": "AN4 words",
    "arctic": "ARCTIC phones, one speaker",
    "librispeech": "LibriSpeech phones",
}
HEADLINE_SYSTEMS = (
    "hmm", "trajectory", "hmm+full", "trajectory+full", "hmm+fa", "lds", "hmm+sat", "hybrid",
)  # fmt: skip


def read(name: str) -> dict:
    return json.loads((DOCS / "results" / f"{name}.json").read_text(encoding="utf-8"))


def markdown(heading, *rows) -> str:
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (heading, rule, *rows))


def headline() -> str:
    rows = []
    for name, title in HEADLINES.items():
        systems = read(name)["systems"]
        counts = [f"{systems[s]['errors']:,}" if s in systems else "" for s in HEADLINE_SYSTEMS]
        rows.append([title, f"{systems['hmm']['tokens']:,}", *counts])
    return markdown(["errors on", "of", *(f"`{s}`" for s in HEADLINE_SYSTEMS)], *rows)


def comparison(results: dict) -> str:
    size = "{states:,} states, {gaussians:,} Gaussians".format(**results["sizes"][0])
    at, rows = HEADINGS.index("oracle"), []
    for cells, row in zip(table_rows(results), results["systems"].values()):
        p = row["p_against_control"]
        against = "" if p is None else f"{row['control']}: {p_cell(p)}"
        rows.append([*cells[:at], against, *cells[at:]])
    heading = [*HEADINGS[:at], "p vs control", *HEADINGS[at:]]
    return f"{caption(results)} The first pass has {size}.\n\n" + markdown(heading, *rows)


def sweep(results: dict) -> str:
    """A row for each point. Each system's best on development data is bold."""
    (key,), points = results["keys"], {}
    for row in results["averages"]:
        mark = "**" * bool(row["best"])
        cells = points.setdefault(row["values"][key], {"parameters": f"{row['parameters']:,.0f}"})
        cells[f"{row['system']}, development"] = f"{mark}{row['dev_errors']:,.0f}{mark}"
        cells[f"{row['system']}, test"] = f"{mark}{row['errors']:,.0f}{mark}"
    heading = [key, *next(iter(points.values()))]
    return markdown(heading, *([value, *cells.values()] for value, cells in points.items()))


def table(name: str) -> str:
    if name == "headline":
        return headline()
    if name in read("checks"):
        return markdown(*read("checks")[name])
    results = read(name)
    if "differences" in results:
        text = f"{results['note']}\n\n" + markdown(*Study(results).rows())
    else:
        text = sweep(results) if "averages" in results else comparison(results)
    return f"`{results['command']}`\n\n{text}"


def filled(page: Path) -> str:
    return REGION.sub(lambda m: m[1] + table(m[2]) + m[3], page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), encoding="utf-8")
