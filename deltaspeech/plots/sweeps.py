"""Plots of a sweep. `rows` are some of the `averages` or `rows` of `Sweep.results`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from deltaspeech.plots.style import look
from deltaspeech.plots.wording import literal, shortened

Rows = Sequence[Mapping[str, Any]]

_WIDE = 8  # the ratio of the largest value to the smallest, from which the axis is logarithmic
_MOST_TICKS = 8
_DODGE = 2.5  # points between systems, so that their intervals do not hide each other


def plot_sweep_errors(axes: Axes, rows: Rows, key: str) -> None:
    """Error rates with their 95% intervals, against a varied key or against "parameters".

    Dots are single seeds, and a ring marks the point that is best on development data.
    """
    _plot(axes, rows, key, ("error_rate", "interval_low", "interval_high"), 100)
    axes.set_ylabel("error rate, %")


def plot_sweep_densities(axes: Axes, rows: Rows, key: str) -> None:
    """Held-out log density of the statics, for the systems that have one."""
    _plot(axes, rows, key, ("log_density_statics", "density_low", "density_high"), 1)
    axes.set_ylabel("log density, nats per frame")


def _plot(axes: Axes, rows: Rows, key: str, columns: Sequence[str], scale: float) -> None:
    values = [row[key] if key == "parameters" else row["values"][key] for row in rows]
    places, is_ordered = _lay_out(axes, values, key)
    drawn = [(x, row) for x, row in zip(places, rows) if row[columns[0]] is not None]
    systems = list(dict.fromkeys(row["system"] for _, row in drawn))
    # Points are joined only where one thing changes along the line.
    varying = [k for k in rows[0]["values"] if len({row["values"][k] for row in rows}) > 1]
    line = "-" if is_ordered and len(varying) == 1 else ""
    lines = []
    for number, system in enumerate(systems):
        own = sorted(((x, r) for x, r in drawn if r["system"] == system), key=lambda each: each[0])
        xs, style = [x for x, _ in own], look(system)
        mean, low, high = scale * np.array([[r[name] for _, r in own] for name in columns], float)
        shift = _DODGE * (number - (len(systems) - 1) / 2) * (key != "parameters")
        moved = offset_copy(axes.transData, axes.figure.figure, shift, units="points")
        plain = {"color": style["color"], "transform": moved}
        lines += axes.plot(xs, mean, linestyle=line, transform=moved, **style)
        axes.plot([xs, xs], [low, high], linewidth=0.7, alpha=0.6, **plain)
        axes.update_datalim(np.column_stack([xs * 3, [*mean, *low, *high]]))
        for (x, row), y in zip(own, mean) if columns[0] == "error_rate" else ():
            if len(seeds := row.get("seed_error_rates", ())) > 1:
                axes.plot([x] * len(seeds), np.multiply(scale, seeds), ".", markersize=2.5, **plain)
                axes.update_datalim([(x, scale * each) for each in seeds])
            if row.get("best"):
                axes.plot(x, y, "o", markersize=9, fillstyle="none", markeredgewidth=0.8, **plain)
    axes.margins(0.09, 0.06)
    axes.autoscale_view()
    axes.yaxis.set_major_locator(MaxNLocator(5))
    names = [literal(shortened(system, 16)) for system in systems]
    axes.legend(lines, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)


def _lay_out(axes: Axes, values: Sequence[Any], key: str) -> tuple[Sequence[float], bool]:
    """Set up the x axis. Return each value's place on it, and whether their order has a meaning."""
    axes.set_xlabel("SNR, dB" if key == "snr" else literal(shortened(key, 40)))
    distinct = list(dict.fromkeys(values))
    numbers = sorted(each for each in distinct if not isinstance(each, str))
    if len(numbers) == len(distinct) and key != "seed":
        if key != "snr" and 0 < _WIDE * numbers[0] <= numbers[-1]:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if key == "parameters" else "{x:g}")
        if key != "parameters" and len(numbers) <= _MOST_TICKS:
            axes.set_xticks(numbers)
            axes.xaxis.minorticks_off()
        return values, True
    if key == "snr":  # Clean audio lies past the highest number.
        distinct = [*numbers, *(each for each in distinct if isinstance(each, str))]
    step = -(-len(distinct) // _MOST_TICKS)
    names = [literal(shortened(str(each), max(44 // len(distinct), 7))) for each in distinct]
    axes.set_xticks(range(0, len(distinct), step), names[::step])
    return [distinct.index(each) for each in values], key == "snr"
