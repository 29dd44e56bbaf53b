"""Plots of a comparison. `results` is `Comparison.results`, or results.json as it is read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from deltaspeech.plots.style import BLUE, FAINT, MUTED, PAPER, look
from deltaspeech.plots.wording import change, literal, shortened

MOST_ROWS = 12


def plot_errors(axes: Axes, results: Mapping[str, Any]) -> None:
    """Error rates with their 95% intervals, and the rate of the best of each one's candidates."""
    systems = results["systems"]
    for y, (system, row) in enumerate(systems.items()):
        colour = look(system)["color"]
        axes.plot(100 * np.array(row["interval"]), [y, y], color=colour, solid_capstyle="butt")
        axes.plot(100 * row["error_rate"], y, "o", color=colour, clip_on=False, zorder=3)
    oracles = [
        (100 * row["oracle_errors"] / max(row["tokens"], 1), y)
        for y, row in enumerate(systems.values())
        if row["oracle_errors"] is not None
    ]
    axes.plot([], "o-", color=MUTED, label="95% interval")
    if oracles:
        axes.plot(*zip(*oracles), "|", color=MUTED, markersize=6, label="oracle", clip_on=False)
    if "hmm" in systems and len(systems) > 1:
        rate = 100 * systems["hmm"]["error_rate"]
        axes.axvline(rate, color=MUTED, linewidth=0.6, linestyle=":", zorder=1, label="hmm")
    _name_rows(axes, list(systems))
    _label_rows(axes, [f"{100 * row['error_rate']:.2f}" for row in systems.values()])
    axes.set(xlabel="error rate, %", xlim=(-0.02 * axes.get_xlim()[1], None))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3)


def ranked_densities(results: Mapping[str, Any]) -> dict[str, float]:
    """The densities of the statics, highest first. No augmented figure can be ranked."""
    found = {
        system: row["log_density_per_frame"]
        for system, row in results["systems"].items()
        if row["density_over"] == "statics" and row["log_density_per_frame"] is not None
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def plot_densities(axes: Axes, results: Mapping[str, Any]) -> None:
    """Held-out log density of the statics. Systems that model an augmented space are left out."""
    densities = ranked_densities(results)
    for y, (system, density) in enumerate(densities.items()):
        axes.axhline(y, color=FAINT, linewidth=0.6)
        axes.plot(density, y, "o", color=look(system)["color"])
    _name_rows(axes, list(densities))
    _label_rows(axes, [f"{each:.2f}".replace("-", "−") for each in densities.values()])
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel("log density of the statics, nats per frame")


def plot_speakers(axes: Axes, speakers: Mapping[str, Mapping[str, tuple[int, int]]]) -> None:
    """Error rates from `Comparison.speakers`, hardest first. Past 12, the rest are pooled."""
    systems, names = list(speakers), list(next(iter(speakers.values())))
    counts = np.array([[speakers[system][name] for system in systems] for name in names])
    order = np.argsort(-counts[..., 0].sum(1) / counts[..., 1].sum(1).clip(1), kind="stable")
    counts, labels = counts[order], [shortened(names[i], 16) for i in order]
    if len(names) > MOST_ROWS:
        kept = MOST_ROWS - 1
        counts = np.concatenate([counts[:kept], counts[kept:].sum(0, keepdims=True)])
        labels[kept:] = [f"{len(names) - kept} others"]
    rates = 100 * counts[..., 0] / counts[..., 1].clip(1)
    _shaded_table(axes, rates, labels, systems, ".1f" if len(systems) < 8 else ".0f")
    axes.set_xlabel("error rate, %")


def plot_confusions(axes: Axes, confusions: Mapping[str, Mapping[tuple[str, str], int]]) -> None:
    """The 12 commonest errors in `Comparison.confusions`, as said → recognised. ∅ is no word."""
    pairs = sorted({pair for counts in confusions.values() for pair in counts})
    table = np.array([[each.get(pair, 0) for each in confusions.values()] for pair in pairs])
    table = table.reshape(len(pairs), len(confusions))
    top = np.argsort(-table.sum(1), kind="stable")[:MOST_ROWS]
    labels = [change(*(shortened(word, 9) for word in pairs[i])) for i in top]
    _shaded_table(axes, table[top], labels, list(confusions), "d")
    axes.set_xlabel("errors")


def plot_training(axes: Axes, curves: Sequence[Sequence[float]], system: str = "") -> None:
    """One system's objective per frame at each step, with a line for each fold."""
    for curve in curves:
        steps = np.arange(1, len(curve) + 1)
        axes.plot(steps, curve, color=look(system)["color"], lw=1.1 if len(curves) == 1 else 0.6)
    axes.set_title(literal(shortened(system, 16)))
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(3))


def plot_autocorrelation(axes: Axes, autocorrelations: Mapping[str, np.ndarray]) -> None:
    """`Comparison.autocorrelations`, from lag 1. A model that was right would stay at zero."""
    axes.axhline(0, color=MUTED, linewidth=0.6)
    lines = [
        axes.plot(range(1, len(values)), values[1:], markersize=3, lw=0.9, **look(system))[0]
        for system, values in autocorrelations.items()
    ]
    axes.set(xlabel="lag, frames", ylabel="autocorrelation of residuals")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    names = [literal(shortened(system, 14)) for system in autocorrelations]
    axes.legend(lines, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [literal(shortened(name, 22)) for name in names])
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0, pad=4)
    axes.spines["left"].set_visible(False)


def _label_rows(axes: Axes, values: Sequence[str]) -> None:
    for y, value in enumerate(values):
        axes.annotate(
            value, (1, y), (5 + 4.4 * max(map(len, values)), 0), axes.get_yaxis_transform(),
            "offset points", ha="right", va="center_baseline", fontsize=7,
        )  # fmt: skip


def _shaded_table(
    axes: Axes, values: np.ndarray, rows: Sequence[str], systems: Sequence[str], format: str
) -> None:
    if values.size:
        shades = np.tile(to_rgba(BLUE), (*values.shape, 1))
        shades[..., 3] = 0.04 + 0.56 * values / (values.max() or 1)
        edges = (np.arange(n + 1) - 0.5 for n in values.shape[::-1])
        axes.pcolormesh(*edges, shades, edgecolors=PAPER, linewidth=0.8)
    size = min(6.5, 200 / len(systems) / len(f"{values.max(initial=0):{format}} ") / 0.8)
    for (y, x), value in np.ndenumerate(values):
        if value:
            text = f"{value:{format}}"
            axes.text(x, y, text, ha="center", va="center_baseline", size=size, in_layout=False)
    _name_rows(axes, rows)
    names = [literal(shortened(system, 14)) for system in systems]
    turned: dict[str, Any] = {
        "rotation": 90 if len(systems) > 10 else 50,
        "ha": "left",
        "va": "center",
    }
    upright = len(systems) * max(map(len, names)) <= 30
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(names)), names, **{} if upright else turned, rotation_mode="anchor")
    axes.tick_params(axis="x", length=0, pad=4)
    axes.spines[:].set_visible(False)
