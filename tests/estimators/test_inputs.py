import numpy as np
import pandas as pd
import pytest

import deltaspeech as ds

RNG = np.random.default_rng(0)
LENGTHS = [20, 31, 25, 24]
SEQUENCES = [np.linspace(0, 9, n)[:, None] + RNG.normal(size=(n, 3)) for n in LENGTHS]
TABLE = np.vstack(SEQUENCES)
COLUMNS = ["a", "b", "c"]
KINDS = [ds.GMMHMM, ds.ARHMM, ds.TrajectoryHMM, ds.LDS, ds.FactorAnalysis, ds.SPCA, ds.PCA]


@pytest.mark.parametrize("kind", KINDS)
def test_every_input_form_gives_the_same_model(kind):
    reference = kind(2, n_iter=2).fit(SEQUENCES)
    expected = np.concatenate(reference.predict(SEQUENCES))
    read_only = TABLE.copy()
    read_only.flags.writeable = False
    for X, lengths in [
        (read_only, LENGTHS),
        (TABLE.tolist(), np.array(LENGTHS)),
        (pd.DataFrame(TABLE, columns=COLUMNS), pd.Series(LENGTHS, index=list("wxyz"))),
        (pd.DataFrame(TABLE).astype("Float64"), LENGTHS),
    ]:
        for model in kind(2, n_iter=2).fit(X, lengths), kind(2, n_iter=2).fit(X, lengths=lengths):
            np.testing.assert_allclose(model.predict(X, lengths), expected, atol=1e-9)
            assert model.bic(X, lengths=lengths) == pytest.approx(reference.bic(SEQUENCES))
    model = kind(2, n_iter=2).fit(pd.DataFrame(frames) for frames in SEQUENCES)
    assert model.aic(SEQUENCES) == pytest.approx(reference.aic(SEQUENCES))


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_score_sums_over_sequences(kind):
    model = kind(2, n_iter=2).fit(SEQUENCES)
    expected = pytest.approx(sum(map(model.score, SEQUENCES)))
    assert model.score(TABLE, LENGTHS) == expected
    assert model.score(TABLE, lengths=LENGTHS) == expected
    assert model.score(SEQUENCES, ["yes", "no", "no", "yes"]) == expected


@pytest.mark.parametrize("y", [np.arange(100) % 3, np.tile([0, 2], 50), np.ones(100, bool)])
def test_targets_are_not_read_as_lengths(y):
    assert ds.GMMHMM(2).fit(TABLE, y).history == ds.GMMHMM(2).fit([TABLE]).history
    assert ds.GMMHMM(2).fit(TABLE, y, lengths=LENGTHS).history == (
        ds.GMMHMM(2).fit(SEQUENCES).history
    )


@pytest.mark.parametrize(
    ("X", "y", "lengths", "message"),
    [
        (TABLE, [20, 30], None, "sum to 50, but X has 100"),
        (TABLE, np.ones(100, int), None, "could be y or lengths"),
        (TABLE, 100, None, "expected lengths or y"),
        (TABLE, None, [101, -1], "positive integers"),
        (TABLE, None, [49.5, 50.5], "positive integers"),
        (TABLE, LENGTHS, LENGTHS, "one entry for each"),
        (SEQUENCES, [50, 50], None, "one entry for each"),
        (SEQUENCES, None, [50, 50], "already a list"),
        (TABLE[:, 0], None, None, "expected shape"),
        (list(TABLE.T), None, None, "frames or sequences"),
        ([[[1, [2]], [3, 4]]], None, None, "differ in length"),
        (None, None, None, "expected a table"),
        (pd.DataFrame(TABLE).assign(speaker="ann"), None, None, "column 'speaker' has dtype"),
    ],
)
def test_invalid_or_ambiguous_input_raises(X, y, lengths, message):
    with pytest.raises(ds.InputError, match=message):
        ds.GMMHMM(2).fit(X, y, lengths=lengths)


@pytest.mark.parametrize("kind", KINDS)
def test_reordered_columns_raise(kind):
    table = pd.DataFrame(TABLE, columns=COLUMNS)
    reordered = table[COLUMNS[::-1]]
    model = kind(2, n_iter=2).fit(table)
    assert list(model.feature_names_in_) == COLUMNS
    with pytest.raises(ds.InputError, match="in that order"):
        model.predict(reordered)
    with pytest.raises(ds.InputError, match=r"sequence 1: .* in that order"):
        model.fit([table, reordered])


def test_nulls_are_missing_for_the_lds_and_raise_for_an_hmm():
    table = pd.DataFrame(TABLE).astype("Float64")
    table.iloc[7, 1] = pd.NA
    frames = TABLE.copy()
    frames[7, 1] = np.nan
    assert ds.LDS(1).fit(table, LENGTHS).history == ds.LDS(1).fit(frames, LENGTHS).history
    with pytest.raises(ds.InputError, match="frame 7, column 1"):
        ds.GMMHMM(2).fit(table)


def test_trajectory_score_takes_a_path_unless_fit_had_targets():
    path = np.repeat([0, 1], [1, 99])
    model = ds.TrajectoryHMM(2, n_iter=2).fit(TABLE)
    assert model.score(TABLE, path) == model.score(TABLE, states=path) < model.score(TABLE)
    model.fit(TABLE, path)
    assert model.score(TABLE, path) == model.score(TABLE) > model.score(TABLE, states=path)
    paths = model.predict(SEQUENCES)
    expected = pytest.approx(model.score(SEQUENCES))
    assert model.score(SEQUENCES, states=paths) == expected
    assert model.score(TABLE, LENGTHS, states=np.concatenate(paths)) == expected
