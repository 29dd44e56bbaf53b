import itertools

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from deltaspeech.experiment.statistics import Units, holm, interval, paired_p


@pytest.mark.parametrize("seed", range(5))
def test_the_paired_test_equals_enumeration_of_all_signs(seed):
    differences = np.random.default_rng(seed).integers(-2, 4, 10)
    sums = np.array(list(itertools.product([1, -1], repeat=10))) @ differences
    assert paired_p(differences) == pytest.approx(np.mean(abs(sums) >= abs(differences.sum())))


def test_the_interval_agrees_with_scipys_bootstrap():
    rng = np.random.default_rng(0)
    tokens = rng.integers(1, 9, 200)
    errors = rng.binomial(tokens, 0.2)
    expected = stats.bootstrap(
        (errors, tokens),
        lambda e, t, axis: e.sum(axis) / t.sum(axis),
        paired=True,
        method="percentile",
    )
    np.testing.assert_allclose(interval(errors, tokens), expected.confidence_interval, atol=3e-3)


def test_no_errors_do_not_claim_certainty():
    assert interval(np.zeros(300), np.ones(300)) == (0, 0.01)


def test_holm_agrees_with_statsmodels():
    p = {"a": 0.04, "b": 0.001, "c": 0.03, "d": 0.6}
    assert [holm(p)[name] for name in p] == pytest.approx(
        multipletests(list(p.values()), method="holm")[1]
    )


@pytest.mark.parametrize(
    ("speakers", "seen", "kind"),
    [
        ("abcdefghij", True, "speakers"), ("abc", True, "utterances"), ("ab", False, "speakers"),
        ("a", False, "speakers"), ("ab", None, "speakers"), ("a", None, "utterances"),
        (["a", "b", None], None, "utterances"),
    ],
)  # fmt: skip
def test_unseen_speakers_are_the_unit_however_few(speakers, seen, kind):
    assert Units.of(list(speakers) * 9, [1] * 9 * len(speakers), seen).kind == kind


def one_word_each(sizes):
    """The units of unseen speakers who say so many utterances of one word."""
    return Units("speakers", np.repeat(np.arange(len(sizes)), sizes), np.ones(sum(sizes)))


def spread(counts, sizes):
    """Give each speaker's errors to their first utterances."""
    return np.concatenate([np.arange(size) < n for n, size in zip(counts, sizes)]).astype(int)


def test_speakers_of_equal_size_get_the_textbook_t_test_and_interval():
    sizes, first, second = [500] * 6, [90, 61, 150, 75, 112, 58], [60, 66, 101, 70, 72, 57]
    units, errors = one_word_each(sizes), spread(first, sizes)
    p = units.paired_p(errors - spread(second, sizes))
    assert p == pytest.approx(stats.ttest_rel(first, second).pvalue)
    low, high = stats.ttest_1samp(np.array(first) / 500, 0).confidence_interval()
    shape = (1.959964 / (high / errors.mean() - 1)) ** 2
    skewed = errors.mean() / stats.gamma(shape, scale=1 / shape).ppf(0.025)
    assert units.interval(errors) == pytest.approx((low, skewed)) and skewed > high


def test_one_speaker_proves_nothing():
    units, errors = one_word_each([500]), spread([100], [500])
    assert units.interval(errors) == (0, 1) and units.paired_p(errors) == 1


def test_speakers_who_happen_to_agree_do_not_give_certainty():
    units, errors = one_word_each([50] * 3), spread([1] * 3, [50] * 3)
    low, high = units.interval(errors)
    exact = stats.binomtest(3, 150).proportion_ci()
    assert low <= exact.low and exact.high <= high <= 1
    assert units.paired_p(errors) > 0.2 and units.paired_p(0 * errors) == 1


def test_a_rate_over_one_lies_inside_its_interval():
    low, high = one_word_each([2, 2]).interval(np.array([1, 2, 3, 1]))
    assert low < 7 / 4 < high


def simulate(n_speakers, unequal, rate, deviation, trials=1000):
    """Return the interval's coverage, and the test's level and power, on unlike speakers.

    Speakers' rates are log-normal about a mean of `rate`, and each system suits some speakers
    better than others. Two systems are equally good on average, and a third halves the errors.
    """
    rng, found = np.random.default_rng(0), []

    def factors(sigma, *shape):
        return rng.lognormal(-(sigma**2) / 2, sigma, (*shape, n_speakers))

    for _ in range(trials):
        sizes = (300 * factors(unequal)).astype(int) + 1
        rates = rate * factors(deviation) * factors(0.2, 3) * [[1], [1], [0.5]]
        units = one_word_each(sizes)
        one, twin, better = (rng.random((3, sizes.sum())) < rates[:, units.index]).astype(int)
        low, high = units.interval(one)
        p = [units.paired_p(one - other) for other in (twin, better)]
        found.append([low <= rate <= high, p[0] < 0.05, p[1] < 0.05])
    return np.mean(found, 0)


@pytest.mark.parametrize("n_speakers", [2, 6, 12])
@pytest.mark.parametrize("unequal", [0, 0.8])
@pytest.mark.parametrize(("rate", "deviation"), [(0.25, 0.3), (0.07, 0.8)])
def test_with_unlike_speakers_the_interval_covers_and_the_test_holds_its_level(
    n_speakers, unequal, rate, deviation
):
    coverage, level, power = simulate(n_speakers, unequal, rate, deviation)
    assert coverage >= 0.9
    assert level <= 0.067  # 0.05, and 2.5 standard errors of the simulation
    assert power > {2: -1, 6: 0.3, 12: 0.7}[n_speakers]
