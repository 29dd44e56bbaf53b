"""The worked examples and the held-out densities, drawn."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deltaspeech.experiment.williams.examples import FIELD, MESH, RING, A, N
from deltaspeech.gaussian.windows import Windows
from deltaspeech.williams.product import ProductOfExperts


def ring_figure(seed: int) -> Figure:
    figure = Figure((10, 6.5), layout="constrained")
    (sample, lags), (cloud, roots) = figure.subplots(2, 2)
    form, rng = RING.difference_form(), np.random.default_rng(seed)
    rings = np.array([RING.sample(N, rng) for _ in range(2000)])
    y = np.array([form.observe(np.vstack([x[-1:], x])) for x in rings])
    sample.plot(y[0], "o-", label=["x[t]", "x[t] - x[t-1]"])
    sample.set(title=f"AR(1) with a = {A} on a ring of {N}", xlabel="t")
    lags.plot(RING.ring_covariances(N).ravel(), label="exact")
    measured = [np.mean(rings * np.roll(rings, j, axis=1)) for j in range(N)]
    lags.plot(measured, "o", label=f"{len(rings)} samples")
    lags.set(title="Covariance around the ring", xlabel="lag", ylim=0)
    cloud.plot(*y[:, 0].T, ".", markersize=2, color="0.6")
    grid = np.stack(np.meshgrid(np.linspace(-7, 7, 200), np.linspace(-5, 5, 200)), axis=-1)
    inverse = np.linalg.inv(np.cov(y.reshape(-1, 2).T))
    for matrix, colour, label in (
        (inverse, "C0", "Y' cov(Y)⁻¹ Y = 4"),
        (form.matrix, "C1", "Y' M Y = 4"),
    ):
        squares = np.einsum("...i,ij,...j", grid, matrix, grid)
        cloud.contour(grid[..., 0], grid[..., 1], squares, [4], colors=colour)
        cloud.plot([], color=colour, label=label)
    cloud.set(title="M is not the inverse covariance of Y", xlabel="x[t]", ylabel="x[t] - x[t-1]")
    offsets = np.geomspace(1e-4, 6, 60)
    for ratios, sign in (offsets, 1), (-4 - offsets, -1):
        experts = [ProductOfExperts(Windows.backward(1), [sign * r, sign]) for r in ratios]
        roots.plot(ratios, [each.to_ar().coefficients.item() for each in experts], "C0")
    roots.axvspan(-4, 0, color="0.85", label="no AR process")
    roots.set(title="From experts to AR(1)", xlabel="a0 / a1", ylabel="the stable root a")
    for axes in figure.axes:
        axes.legend(loc="best" if axes is roots else "lower left")
    return figure


def plane_figure(seed: int) -> Figure:
    figure = Figure((8, 4.4), layout="constrained")
    models: dict[str, Any] = {
        "Markov mesh: W, NW and N neighbours": MESH,
        "Random field: a site and its differences": FIELD,
    }
    for axes, (title, model) in zip(figure.subplots(1, 2), models.items()):
        axes.imshow(model.sample((192, 192), seed)[64:, 64:], cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def density_figure(table: Mapping[str, Any]) -> Figure:
    figure = Figure((10, 4.4), layout="constrained")
    figure.suptitle(fill(table["note"], 135), fontsize=10, parse_math=False)
    level, gain = figure.subplots(1, 2)
    gain.axhline(0, color="C1")
    for index, name in enumerate(dict.fromkeys(row["model"] for row in table["models"])):
        rows = [row for row in table["models"] if row["model"] == name]
        orders, style = (
            [row["order"] for row in rows],
            {"color": f"C{index}", "marker": "os^vD<>"[index % 7]},
        )
        level.plot(orders, [row["log_density"] for row in rows], label=name, **style)
        if rows[0]["gain_interval"]:
            gain.plot(orders, [row["gain_over_ar"] for row in rows], markersize=4, **style)
            gain.vlines(orders, *zip(*(row["gain_interval"] for row in rows)), style["color"])
    unit, last = f"nats per {table['per']}", max(row["order"] for row in table["models"])
    level.set(title="Held-out log density", xlabel="order", ylabel=unit, xticks=range(last + 1))
    gain.set(
        title="Gain over AR, with 95% intervals",
        xlabel="order",
        ylabel=unit,
        xticks=range(1, last + 1),
    )
    if np.ptp(gain.get_ylim()) > 1:
        gain.set_yscale("symlog", linthresh=0.01)
        gain.autoscale()
        gain.yaxis.set_major_formatter("{x:g}")
        gain.set_ylabel(f"{unit}, logarithmic beyond 0.01")
    level.legend(loc="lower right", fontsize=9)
    return figure
