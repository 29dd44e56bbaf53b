import json

import pytest

import deltaspeech as ds

OWN = ds.Windows([[1], [-0.25, -0.25, 0, 0.25, 0.25]], "hold")


def test_a_comparison_uses_and_records_the_users_windows(demo):
    settings = {"windows": OWN, "lm_weight": 10, "mixtures": 1}
    comparison = ds.compare(demo[0][::2], demo[1][:4], ["hmm+z"], settings=settings)
    assert comparison.outcomes["hmm+z"][0].recognizer.model.experts.windows == OWN
    recorded = json.dumps(comparison.results["settings"]["windows"])
    assert ds.Settings.of({"windows": recorded}).windows == OWN


def test_filters_may_be_text_or_lists():
    for value in "[[1], [-0.5, 0, 0.5], [1, -2, 1]]", ds.Windows.hts().filters:
        assert ds.Settings.of({"windows": value}).windows == ds.Windows.hts()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("kaldy", "expected one of kaldi"),
        (3, "expected one of kaldi"),
        ('{"taps": [[1]]}', "expected one of kaldi"),
        ("[[1], [1, -1]]", "odd number of taps"),
        ("[[-1, 0, 1]]", r"first filter must be \[1\]"),
        ("[[1], [1e9, 0, 1]]", "taps near 1"),
    ],
)
def test_windows_that_cannot_serve_are_refused(value, message):
    with pytest.raises(ds.InputError, match=f"windows: .*{message}"):
        ds.Settings.of({"windows": value})
