"""Held-out log density of independent, autoregressive and product-of-experts models, by order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import laplace

from deltaspeech.experiment.statistics import interval
from deltaspeech.experiment.williams.data import HeldOut
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import track
from deltaspeech.williams.autoregression import ARProcess
from deltaspeech.williams.fields import MarkovField, MarkovMesh
from deltaspeech.williams.product import ProductOfExperts

_MOST_UNITS = 500  # beyond it units are pooled, which bounds the bootstrap's memory


class Entry(NamedTuple):
    """A model in a table. The one called "AR" is what the others of its order are set against."""

    model: str
    order: int
    parameters: int
    fit: Callable[[list[np.ndarray]], Any]  # returns something with `score`


def sequence_models(order: int, size: int = 13) -> list[Entry]:
    """The order of a product of experts is its number of differences."""
    diagonal = partial(ARProcess.fit, coupling="diagonal")
    entries = [Entry("independent", 0, 2 * size, partial(diagonal, order=0))]
    for p in range(1, order + 1):
        count = (p + 2) * size
        windows = {"experts": Windows.backward(p)}
        if p == 2:
            windows |= {"experts, HTS": Windows.hts(), "experts, Kaldi": Windows.kaldi()}
        entries += [
            Entry("AR", p, count, partial(diagonal, order=p)),
            *(
                Entry(name, p, count, partial(ProductOfExperts.fit, windows=w))
                for name, w in windows.items()
            ),
            Entry("AR, Laplace noise", p, count, partial(diagonal, order=p, noise=laplace())),
            Entry(
                "AR, full matrices",
                p,
                p * size**2 + size * (size + 3) // 2,
                partial(ARProcess.fit, order=p),
            ),
        ]
    return entries


def image_models(order: int) -> list[Entry]:
    """The autoregression is a Markov mesh, and the experts are a Markov random field."""
    entries = [Entry("independent", 0, 2, partial(MarkovField.fit, order=0))]
    for p in range(1, order + 1):
        entries += [
            Entry("AR", p, (p + 1) ** 2 + 2, partial(MarkovMesh.fit, order=p)),
            Entry("experts", p, (p + 1) * (p + 2) // 2 + 1, partial(MarkovField.fit, order=p)),
        ]
    return entries


def held_out_densities(
    data: HeldOut, entries: Sequence[Entry], per: str, seed: int = 0
) -> dict[str, Any]:
    """Nats `per` "frame" or "pixel", and each model's paired gain over the AR of its order."""
    units = data.units % _MOST_UNITS
    sizes = np.bincount(units, [{"frame": len(x), "pixel": x.size}[per] for x in data.test])
    scores = {
        (entry.model, entry.order): np.bincount(
            units, [*map(entry.fit(data.train).score, data.test)]
        )
        for entry in track(entries, "Fitting", len(entries))
    }
    rows = []
    for model, order, parameters, _ in entries:
        own = scores[model, order]
        gain = own - scores["AR", order] if model != "AR" and ("AR", order) in scores else None
        rows.append({
            "model": model, "order": order, "parameters": parameters,
            "log_density": own.sum() / sizes.sum(), "interval": interval(own, sizes, seed),
            "gain_over_ar": None if gain is None else gain.sum() / sizes.sum(),
            "gain_interval": None if gain is None else interval(gain, sizes, seed),
        })  # fmt: skip
    return {"note": data.note, "per": per, "scored": int(sizes.sum()), "models": rows}
