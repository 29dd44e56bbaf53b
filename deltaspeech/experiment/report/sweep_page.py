"""A sweep's report.html, and its figures as SVG files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from deltaspeech.experiment.grid import describe
from deltaspeech.experiment.report import sweep_table
from deltaspeech.experiment.report.html import kept, write_page
from deltaspeech.experiment.sweep_summary import MEASURES, panels
from deltaspeech.plots import style
from deltaspeech.plots.sweeps import plot_sweep_densities, plot_sweep_errors
from deltaspeech.runtime.progress import log

_PLOTS = dict(zip(MEASURES, (plot_sweep_errors, plot_sweep_densities)))


def write_sweep_report(results: Mapping[str, Any], out: Path) -> None:
    log.info("Writing %s", out / "report.html")
    sections: dict[str, list[dict[str, Any]]] = {}
    has_density = any(row["log_density_statics"] is not None for row in results["averages"])
    with style.styled():
        for panel in panels(results):
            held = f"At {describe(panel.held)}." if panel.held else ""
            for measure in MEASURES if has_density else MEASURES[:1]:
                figure = style.new_figure(style.COLUMN, 2.5, f"{held} {results['note']}".strip())
                _PLOTS[measure](figure.subplots(), panel.rows, panel.key)
                name = f"{measure}-{panel.name}"
                picture = {"name": name, "held": held, "svg": kept(figure, name, out)}
                sections.setdefault(panel.key, []).append(picture | {"measure": measure})
    points = {row["folder"]: describe(row["values"]) for row in results["rows"]}
    write_page(
        "sweep.html.jinja", out, results=results, table=sweep_table, sections=sections,
        has_density=has_density, links={quote(folder): text for folder, text in points.items()},
    )  # fmt: skip
