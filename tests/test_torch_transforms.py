"""`deltaspeech.torch` under PyTorch's autograd modes, transforms and mixed precision."""

from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import deltaspeech as ds

torch = pytest.importorskip("torch")
layers = pytest.importorskip("deltaspeech.torch")

# PyTorch calls torch.jit.script itself on the first use of forward mode.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`:FutureWarning:torch")

LENGTHS = [11, 1, 4]
CASCADE = ds.Windows([[-1, 2, 0], [1, 1, 0], [0, -1, 3]], "cascade")


@pytest.fixture(autouse=True)
def limit_threads():
    """On tensors this small, idle OpenMP threads use most of the CPU time."""
    with threadpool_limits(1):
        yield


def make_inputs(dtype=torch.float64, frame_count=11):
    """Return statics, means and variances."""
    rng = np.random.default_rng(0)
    statics, means = (rng.normal(size=(3, frame_count, columns)) for columns in (2, 6))
    arrays = statics, means, rng.uniform(0.5, 2, means.shape)
    return tuple(torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays)


def compute_outputs(statics, means, variances, windows="hts", lengths=LENGTHS):
    return (
        layers.log_prob(statics, means, variances, windows, lengths),
        layers.generate(means, variances, windows, lengths),
    )


def compute_dense_outputs(statics, means, variances, windows="hts", lengths=LENGTHS):
    """The oracle: a dense Gaussian over each sequence's flattened statics."""
    scores, trajectories = [], []
    for index, length in enumerate(lengths):
        matrix = torch.tensor(np.kron(ds.Windows.of(windows).matrix(length), np.eye(2)))
        weighted = matrix.T / variances[index, :length].flatten()
        precision = weighted @ matrix
        mean = precision.inverse() @ weighted @ means[index, :length].flatten()
        residual = statics[index, :length].flatten() - mean
        log_determinant = 2 * torch.linalg.cholesky(precision / (2 * np.pi)).diagonal().log().sum()
        scores.append((log_determinant - residual @ precision @ residual) / 2)
        padding = 0, 0, 0, means.shape[1] - length
        trajectories.append(torch.nn.functional.pad(mean.view(-1, 2), padding))
    return torch.stack(scores), torch.stack(trajectories)


def compute_loss(*inputs, function=compute_outputs, **options):
    scores, trajectories = function(*inputs, **options)
    return scores.square().sum() / 100 + trajectories.sin().sum()


compute_dense_loss = partial(compute_loss, function=compute_dense_outputs)


def assert_matches_oracle(loss, inputs):
    expected = compute_dense_loss(*inputs)
    torch.testing.assert_close(loss, expected)
    loss.backward()
    actual_gradients = [tensor.grad for tensor in inputs]
    torch.testing.assert_close(actual_gradients, torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("windows", [None, "htk", "sptk", "nnmnkwii", "backward", CASCADE])
def test_gradient_penalty_matches_oracle(windows):
    def differentiate_penalty(loss_function):
        inputs = make_inputs(frame_count=47)
        loss = loss_function(*inputs, windows=windows, lengths=[47, 2, 19])
        gradients = torch.autograd.grad(loss, inputs, create_graph=True)
        return torch.autograd.grad(sum(gradient.square().sum() for gradient in gradients), inputs)

    expected = differentiate_penalty(compute_dense_loss)
    torch.testing.assert_close(differentiate_penalty(compute_loss), expected)


def test_gradcheck_passes_in_forward_mode_and_at_second_order():
    options = {"fast_mode": True, "check_batched_grad": True, "check_undefined_grad": False}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        assert torch.autograd.gradcheck(
            compute_outputs, make_inputs(), check_forward_ad=True, **options
        )
        assert torch.autograd.gradgradcheck(
            compute_outputs, make_inputs(), check_fwd_over_rev=True, **options
        )


@pytest.mark.parametrize("modes", ["r", "f", "rf", "fr", "ff", "rrr"])
def test_nested_jacobians_match_oracle(modes):
    statics, means, variances = make_inputs()

    def differentiate(loss_function):
        def function(scales):
            return loss_function(statics * scales[0], means * scales[1], variances ** scales[2])

        for mode in modes:
            function = torch.func.jacrev(function) if mode == "r" else torch.func.jacfwd(function)
        return function(torch.tensor([0.5, 1.5, 2.0], dtype=torch.float64))

    torch.testing.assert_close(differentiate(compute_loss), differentiate(compute_dense_loss))


def test_second_derivatives_ignore_padding_and_disabled_experts():
    statics, means, variances = inputs = make_inputs()
    with torch.no_grad():
        for tensor in inputs:
            tensor[1, 1:] = torch.nan
        means[0, 3, 2:] = torch.nan
        variances[0, 3, 2:] = torch.inf
    direction = tuple(map(torch.ones_like, inputs))
    _, actual = torch.autograd.functional.hvp(compute_loss, inputs, direction)
    finite_inputs = statics, means.nan_to_num(), variances.nan_to_num(1.0, posinf=1e30)
    _, expected = torch.autograd.functional.hvp(compute_dense_loss, finite_inputs, direction)
    torch.testing.assert_close(actual, expected)


def test_vmap_gives_per_sample_gradients_with_mapped_lengths():
    statics, means, variances = make_inputs()

    def compute_sample_loss(shared_variances, sample_statics, sample_means, length):
        inputs = sample_statics[None], sample_means[None], shared_variances
        return compute_loss(*inputs, lengths=length[None])

    function = torch.func.vmap(torch.func.grad(compute_sample_loss), (None, 0, 1, 0))
    actual = function(variances[0], statics, means.movedim(0, 1), torch.tensor(LENGTHS))
    loss_gradient = torch.func.grad(compute_dense_loss, 2)
    for index, length in enumerate(LENGTHS):
        inputs = statics[index, None], means[index, None], variances[:1]
        torch.testing.assert_close(actual[index], loss_gradient(*inputs, lengths=[length])[0])


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoint_matches_oracle(use_reentrant):
    from torch.utils.checkpoint import checkpoint

    inputs = make_inputs()
    assert_matches_oracle(checkpoint(compute_loss, *inputs, use_reentrant=use_reentrant), inputs)


@pytest.mark.parametrize(
    "options",
    [{}, {"windows": ds.Windows.hts(), "lengths": torch.tensor(LENGTHS)}],
)
def test_compile_captures_one_graph(options):
    function = torch.compile(compute_loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for frame_count in 11, 13:
        inputs = make_inputs(frame_count=frame_count)
        assert_matches_oracle(function(*inputs, **options), inputs)


def test_compile_follows_changes_of_windows():
    function = torch.compile(layers.generate, backend="eager")
    means = make_inputs()[1].detach()
    triples = [(0, 0, np.ones(1)), (1, 0, np.array([-1.0, 1.0]))]
    for windows in ds.Windows.hts(), ds.Windows.htk(), triples, [[1.0], [-2.0, 0.0, 2.0]]:
        expected = layers.generate(means, 1.0, windows)
        torch.testing.assert_close(function(means, 1.0, windows), expected)


def test_retained_graph_gives_equal_gradients_until_freed():
    inputs = make_inputs()
    for output in compute_outputs(*inputs):
        expected = torch.autograd.grad(output.sum(), inputs[1:], retain_graph=True)
        torch.testing.assert_close(torch.autograd.grad(output.sum(), inputs[1:]), expected)
        with pytest.raises(RuntimeError, match="second time"):
            output.sum().backward()


@pytest.mark.parametrize("index", range(3))
def test_in_place_modification_of_input_raises(index):
    inputs = [tensor.clone() for tensor in make_inputs()]
    loss = compute_loss(*inputs)
    inputs[index].add_(1)
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()


def test_in_place_modification_of_output_is_differentiated():
    def compute_modified_outputs(*inputs):
        return [output.mul_(2).div_(2) for output in compute_outputs(*inputs)]

    inputs = make_inputs()
    assert_matches_oracle(compute_loss(*inputs, function=compute_modified_outputs), inputs)


def test_inference_mode_matches_oracle():
    with torch.inference_mode():
        inputs = [tensor.clone() for tensor in make_inputs()]
        torch.testing.assert_close(compute_outputs(*inputs), compute_dense_outputs(*inputs))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_promoted_under_autocast_or_by_a_wider_input(dtype):
    statics, means, variances = inputs = make_inputs(dtype)
    expected = compute_dense_outputs(*[tensor.double() for tensor in inputs])
    with torch.autocast("cpu", dtype):
        autocast_outputs = compute_outputs(*inputs)
        assert compute_loss(*make_inputs()).dtype == torch.float64
    for actual in autocast_outputs, compute_outputs(statics, means, variances.float()):
        torch.testing.assert_close(actual, [output.float() for output in expected])
    assert compute_loss(*inputs).dtype == dtype


def test_python_variance_keeps_double_precision():
    statics, means, _ = make_inputs()
    expected = compute_dense_outputs(statics, means, torch.full_like(means, 0.1))
    torch.testing.assert_close(
        compute_outputs(statics, means, 0.1), expected, rtol=1e-12, atol=1e-12
    )


@pytest.mark.parametrize(
    ("index", "value"), [(0, np.inf), (0, np.nan), (1, -np.inf), (1, np.nan), (2, np.nan)]
)
def test_non_finite_input_gives_nan_for_its_sequence_only(index, value):
    inputs = make_inputs()
    inputs[index].detach()[0, 2, 1] = value
    for output in compute_outputs(*inputs)[: 2 if index else 1]:
        for tensor in output, *torch.autograd.grad(output.sum(), inputs[1:]):
            assert tensor[0].isnan().all() and tensor[1:].isfinite().all()


@pytest.mark.parametrize("variance", [-1.0, 0.0, np.inf])
def test_invalid_variance_raises_in_full_precision(variance):
    with pytest.raises(ds.InputError, match="sequence 0: variances"):
        layers.generate(make_inputs()[1], variance)


@pytest.mark.parametrize("output_index", range(2))
@pytest.mark.parametrize(
    ("loss_scale", "gain", "log_variance", "is_skipped"),
    [(1, 1, 0, False), (1e38, 1, 0, True), (1, 1e6, 0, True), (1, 1, -30, True), (1, 1, 30, True)],
)
def test_grad_scaler_skips_step_after_overflow(
    output_index, loss_scale, gain, log_variance, is_skipped
):
    statics, features, _ = make_inputs(torch.float32)
    weight = torch.eye(6, requires_grad=True)
    scaler = torch.amp.GradScaler("cpu", init_scale=loss_scale)
    with torch.autocast("cpu", torch.float16):
        means = features @ (gain * weight)
        variances = torch.full_like(means, log_variance).exp()
        loss = compute_outputs(statics, means, variances)[output_index].square().sum() * 10
    scaler.scale(loss).backward()
    scaler.step(torch.optim.SGD([weight], lr=0.1))
    assert torch.equal(weight, torch.eye(6)) == is_skipped


def test_outputs_and_gradients_are_on_the_inputs_device():
    inputs = [tensor.detach().to("meta").requires_grad_() for tensor in make_inputs(torch.float32)]
    outputs = compute_outputs(*inputs)
    gradients = torch.autograd.grad(compute_loss(*inputs), inputs)
    assert [output.shape for output in outputs] == [(3,), (3, 11, 2)]
    assert all(tensor.is_meta and tensor.dtype == torch.float32 for tensor in outputs + gradients)


def test_default_device_does_not_affect_cpu_inputs():
    inputs = make_inputs()
    with torch.device("meta"):
        loss = compute_loss(*inputs)
    assert_matches_oracle(loss, inputs)
