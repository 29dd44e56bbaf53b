import numpy as np
import pytest

import deltaspeech as ds

torch = pytest.importorskip("torch")
layers = pytest.importorskip("deltaspeech.torch")

LENGTHS = [7, 1, 4]
WINDOWS = [None, "htk", "nnmnkwii", ds.Windows([[-1, 2, 0], [1, 1, 0], [0, -1, 3]], "cascade")]


def batch():
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(3, 7, 2)), rng.normal(size=(3, 7, 6)), rng.uniform(0.5, 2, (3, 7, 6))
    return [torch.tensor(each, requires_grad=True) for each in arrays]


@pytest.mark.parametrize("windows", WINDOWS)
def test_the_gradients_are_exact_with_unequal_lengths(windows):
    inputs, check = batch(), torch.autograd.gradcheck
    assert check(lambda *given: layers.log_prob(*given, windows, LENGTHS), inputs)
    assert check(lambda *given: layers.generate(*given, windows, LENGTHS), inputs[1:])


def test_variances_shared_over_time_collect_their_gradient():
    statics, means, variances = batch()
    shared = variances[0, 0].detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda v: layers.log_prob(statics, means, v), [shared])
    assert torch.autograd.gradcheck(lambda v: layers.generate(means, v), [shared])


def test_values_are_those_of_the_arrays_and_what_is_not_read_gets_no_gradient():
    inputs = [each.detach().float() for each in batch()]
    for each in inputs:
        each[1, 1:] = torch.nan
    inputs[1][0, 3, 2:], inputs[2][0, 3, 2:] = torch.nan, torch.inf
    lists = [[each[b, :n].numpy().copy() for b, n in enumerate(LENGTHS)] for each in inputs]
    inputs = [each.requires_grad_() for each in inputs]
    scores = layers.log_prob(*inputs, "hts", torch.tensor(LENGTHS))
    made = layers.generate(*inputs[1:], "hts", LENGTHS)
    assert scores.dtype == made.dtype == torch.float32 and not made[1, 1:].any()
    expected = [each.normalized for each in ds.trajectory_score(*lists, "hts")]
    np.testing.assert_allclose(scores.detach(), expected, rtol=1e-6)
    for found, (mean, _) in zip(made.detach(), ds.generate(*lists[1:], "hts")):
        np.testing.assert_allclose(found[: len(mean)], mean, rtol=1e-6)
    (scores.sum() + made.sum()).backward()
    assert all(each.grad.isfinite().all() and not each.grad[1, 1:].any() for each in inputs)
    assert not inputs[1].grad[0, 3, 2:].any() and not inputs[2].grad[0, 3, 2:].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lengths": [7, 8, 1]}, "lengths"), ({"lengths": [7.0, 1, 1]}, "lengths"),
     ({"means": np.zeros((3, 7, 6))}, "means"), ({"statics": torch.zeros(3, 7, 6)}, "statics"),
     ({"variances": torch.ones(5)}, "variances"), ({"variances": -torch.ones(6)}, "sequence 0")],
)  # fmt: skip
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(ds.InputError, match=message):
        layers.log_prob(**dict(zip(["statics", "means", "variances"], batch())) | change)
