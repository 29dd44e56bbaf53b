"""Parameters to and from hmmlearn's models."""

from typing import Any

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.estimators.chain import Chain
from deltaspeech.runtime.arrays import refuse_masked


def _hmmlearn() -> Any:
    try:
        from hmmlearn import hmm
    except ImportError:
        raise InputError(
            "this needs hmmlearn; in a clone of deltaspeech, run: pip install '.[hmmlearn]'"
        ) from None
    return hmm


def from_hmmlearn(model: Any) -> dict[str, Any]:
    """The arguments of the same `GMMHMM`. Tied and spherical covariances are written out."""
    hmm = _hmmlearn()
    if not isinstance(model, hmm.GaussianHMM | hmm.GMMHMM):
        raise InputError(f"expected hmmlearn's GaussianHMM or GMMHMM, got {type(model).__name__}")
    refuse_masked(list(vars(model).values()), "the hmmlearn model")
    try:
        size = np.shape(model.means_)[-1]
        model.score(np.zeros((1, size)))  # hmmlearn checks and completes a model when it is used
    except (AttributeError, ValueError) as error:
        raise InputError(f"the hmmlearn model is untrained or inconsistent: {error}") from None
    n_states, full = model.n_components, model.covariance_type in ("full", "tied")
    if isinstance(model, hmm.GaussianHMM):
        # Read back, every kind is full; a trained spherical one is repeated for each column.
        weights = np.ones((n_states, 1))
        covariances = model.covars_.reshape(n_states, -1, size, size)[:, :1]
        covariances = covariances if full else np.einsum("kmii->kmi", covariances)
    else:
        weights, covariances = np.array(model.weights_), np.array(model.covars_)
        if model.covariance_type == "tied":
            covariances = np.repeat(covariances[:, None], model.n_mix, axis=1)
        elif model.covariance_type == "spherical":
            covariances = np.repeat(covariances[:, :, None], size, axis=2)
    return {
        "n_states": n_states,
        "n_mix": weights.shape[1],
        "topology": "ergodic",
        "covariance": "full" if full else "diagonal",
        "start": np.array(model.startprob_),
        "transitions": np.array(model.transmat_),
        "weights": weights,
        "means": np.array(model.means_).reshape(*weights.shape, size),
        "covariances": covariances.copy(),
    }


def to_hmmlearn(
    chain: Chain, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> Any:
    """A model whose `fit` goes on from these (K, M, ...) parameters."""
    hmm = _hmmlearn()
    n_states, n_mix, size = means.shape
    options = {"covariance_type": "full" if covariances.ndim == 4 else "diag", "init_params": ""}
    if n_mix == 1:
        model = hmm.GaussianHMM(n_states, **options)
        model.n_features, model.means_, model.covars_ = size, means[:, 0], covariances[:, 0].copy()
    else:
        model = hmm.GMMHMM(n_states, n_mix, **options)
        model.n_features = size
        model.weights_, model.means_, model.covars_ = weights.copy(), means, covariances.copy()
    # hmmlearn has no end state, so a path that would have ended stays where it is.
    model.startprob_ = chain.start.copy()
    model.transmat_ = chain.transitions + np.diag(chain.end * chain.leaves)
    return model
