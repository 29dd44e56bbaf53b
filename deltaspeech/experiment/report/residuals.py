"""Each model's standardised innovations on a state path: white noise, if the model were right."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from deltaspeech.acoustic.algorithms.substates import ComponentAlignment
from deltaspeech.acoustic.arhmm import SwitchingAR
from deltaspeech.acoustic.hmm import HMM, MixtureModel
from deltaspeech.acoustic.hmm_full import FullHMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.acoustic.protocol import Model
from deltaspeech.acoustic.trajectory_full import FullTrajectory
from deltaspeech.gaussian import kalman
from deltaspeech.runtime.ragged import Ragged

LAGS = 12


@singledispatch
def innovations(model: Model, statics: Ragged, states: Ragged) -> np.ndarray | None:
    """(frames, D): each static less its mean given the past, whitened. None if not defined."""
    return None


@innovations.register
def _(model: HMM, statics: Ragged, states: Ragged) -> np.ndarray:
    at = _components(model, statics, states).values, slice(statics.values.shape[1])
    return (statics.values - model.mixtures.means[at]) / np.sqrt(model.mixtures.variances[at])


@innovations.register
def _(model: FullHMM, statics: Ragged, states: Ragged) -> np.ndarray:
    chosen, own = _components(model, statics, states).values, slice(statics.values.shape[1])
    mixtures = model.mixtures
    return _whitened(
        statics.values - mixtures.means[chosen, own], mixtures.variances[chosen, own, own]
    )


@innovations.register
def _(model: FullTrajectory, statics: Ragged, states: Ragged) -> np.ndarray:
    paths = _components(model.hmm, statics, states)
    return np.vstack([model.experts.innovations(*pair) for pair in zip(statics, paths)])


@innovations.register
def _(model: NormalizedHMM, statics: Ragged, states: Ragged) -> np.ndarray:
    """R is banded, so given the span - 1 frames before it, c[t] is independent of earlier ones."""
    parts = []
    for frames, path in zip(statics, _components(model.hmm, statics, states)):
        mean, band = model.experts.moments(path)
        span = band.shape[1]
        # Independent unit Gaussians stand in for the frames before the first.
        before = np.zeros((span - 1, *band.shape[1:]))
        errors = np.vstack([before[:, 0], frames - mean])
        before[:, 0] = 1
        t, (i, j) = np.arange(len(frames))[:, None], np.indices((span, span))
        local = np.vstack([before, band])[t[:, None] + np.minimum(i, j), abs(i - j)]
        parts.append(_whitened(errors[t + j[0]].mT, np.moveaxis(local, 3, 1))[..., -1])
    return np.vstack(parts)


@innovations.register
def _(model: SwitchingAR, statics: Ragged, states: Ragged) -> np.ndarray:
    chosen, values = _components(model, statics, states).values, statics.values
    matrices, offsets, covariances = (each[chosen] for each in model.regressions.dense())
    order, size, starts = model.regressions.order, values.shape[1], statics.offsets[:-1]
    past = model.frames(statics).values[:, size:-2].reshape(len(values), order, size)
    out = _whitened(values - offsets - np.einsum("tpij,tpj->ti", matrices, past), covariances)
    if order:
        out[starts] = (values[starts] - model.opening[0]) / np.sqrt(model.opening[1])
    return out


@innovations.register
def _(model: SwitchingLDS, statics: Ragged, states: Ragged) -> np.ndarray:
    """The statics' rows of the Kalman innovations. Observed deltas make the past hold more."""
    components, size = _components(model.hmm, statics, states), statics.values.shape[1]
    regimes = model.regimes(ComponentAlignment(statics, components, np.arange(len(statics))))
    found = kalman.filtered(*model.tables, model.observed(statics), regimes)
    transition, observation = regimes.transition, regimes.observation
    a, c = model.transitions[transition], model.loadings[model.states[observation], :size]
    mean = a @ np.roll(found.means, 1, axis=0)[:, :, None] + model.drifts[transition][:, :, None]
    spread = a @ np.roll(found.covariances, 1, axis=0) @ a.mT + model.noises[transition]
    errors = statics.values - (c @ mean)[:, :, 0] - model.offsets[observation, :size]
    return _whitened(
        errors, c @ spread @ c.mT + model.variances[observation, :size, None] * np.eye(size)
    )


def autocorrelation(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """(LAGS + 1,) mean e[t] e[t + lag] over mean e[t]^2, averaged over the D columns.

    Pairs stay within a sequence. The mean is taken to be zero, as the models claim.
    """
    joined = Ragged.of(sequences)
    values, owner, products = joined.values.astype(np.float64), joined.owners, []
    for lag in range(LAGS + 1):
        first = np.flatnonzero(owner[lag:] == owner[: max(len(owner) - lag, 0)])
        products.append((values[first] * values[first + lag]).sum(0) / max(len(first), 1))
    return (np.array(products) / np.maximum(products[0], 1e-300)).mean(1)


def _components(model: MixtureModel, statics: Ragged, states: Ragged) -> Ragged:
    return model.components(statics, np.arange(len(statics)), states)


def _whitened(errors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """L^-1 e, for (..., n) errors and their covariances L L'."""
    roots, out = np.linalg.cholesky(covariances), np.zeros(errors.shape)
    for i in range(errors.shape[-1]):
        known = np.einsum("...j,...j", roots[..., i, :i], out[..., :i])
        out[..., i] = (errors[..., i] - known) / roots[..., i, i]
    return out
