"""A mask is honoured or refused wherever an array goes in."""

from collections import deque

import numpy as np
import pytest

import deltaspeech as ds

X = np.random.default_rng(0).normal(size=(40, 2))
HIDDEN = np.zeros(X.shape, bool)
HIDDEN[7, 1] = True
MASKED = np.ma.array(np.where(HIDDEN, -999, X), mask=HIDDEN)
FORMS = {
    "array": MASKED,
    "rows": list(MASKED),
    "deque": deque(MASKED),
    "entries": [list(row) for row in MASKED],
    "integers": MASKED.astype(int),
}
PLAIN = ds.Windows([[1]])
ENTRIES = {
    "PCA": lambda x: ds.PCA(1).fit(x),
    "SPCA.score": lambda x: ds.SPCA(1).fit(X).score(x),
    "FactorAnalysis.loadings": lambda x: ds.FactorAnalysis(2, loadings=x, noise=1.0).sample(1),
    "GMMHMM": lambda x: ds.GMMHMM(2).fit([X, x]),
    "GMMHMM.means": lambda x: ds.GMMHMM(40, means=x, covariances=X**2).score(X),
    "ARHMM": lambda x: ds.ARHMM(2).fit([x]),
    "TrajectoryHMM": lambda x: ds.TrajectoryHMM(2).fit([x]),
    "ARProcess": lambda x: ds.ARProcess.fit([x], 1),
    "ARProcess.coefficients": lambda x: ds.ARProcess(x, 1.0),
    "ProductOfExperts": lambda x: ds.ProductOfExperts.fit([x], PLAIN),
    "MarkovMesh": lambda x: ds.MarkovMesh.fit([x]),
    "MarkovField": lambda x: ds.MarkovField.fit([x]),
    "Windows": ds.Windows,
    "Windows.apply": PLAIN.apply,
    "cmvn": ds.cmvn,
    "generate": lambda x: ds.generate(x, X**2, PLAIN),
    "trajectory_score": lambda x: ds.trajectory_score(x, X, X**2, PLAIN),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_masked_values_are_refused(entry):
    for form in FORMS.values():
        with pytest.raises(ds.InputError, match="masked"):
            ENTRIES[entry](form)


def test_a_mask_that_hides_nothing_changes_nothing():
    np.testing.assert_array_equal(ds.cmvn(list(np.ma.array(X, mask=False))), ds.cmvn(X))


@pytest.mark.parametrize("form", FORMS)
def test_the_lds_takes_masked_values_as_missing(form):
    gaps = np.where(HIDDEN, np.nan, X.astype(int) if form == "integers" else X)
    model = ds.LDS(1, 2).fit([gaps])
    assert ds.LDS(1, 2).fit([FORMS[form]]).history == model.history
    assert model.score(FORMS[form]) == model.score(gaps)
