"""`generate` and its PyTorch layer beside nnmnkwii's `mlpg`, on 60 coefficients and one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import deltaspeech as ds
from benchmarks.peers import installed
from benchmarks.timing import Row, best_seconds

HTS = [(0, 0, np.array([1.0])), (1, 1, np.array([-0.5, 0, 0.5])), (1, 1, np.array([1.0, -2, 1]))]


def drawn(lengths: list[int]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    rng = np.random.default_rng(0)
    return (
        [rng.normal(size=(n, 180)) for n in lengths],
        [rng.uniform(0.1, 2, (n, 180)) for n in lengths],
    )


def generation(case: str, lengths: list[int]) -> Row:
    from nnmnkwii.paramgen import mlpg

    means, variances = drawn(lengths)

    def theirs() -> list[np.ndarray]:
        return [mlpg(*pair, HTS) for pair in zip(means, variances)]

    ours = partial(ds.generate, means, variances, HTS)
    gap = max(abs(mean - other).max() for (mean, _), other in zip(ours(), theirs()))
    seconds = best_seconds({"ours": ours, "nnmnkwii": theirs}, 3 if sum(lengths) > 1000 else 20)
    return Row("generation", case, seconds, sum(lengths), {"largest difference": f"{gap:.0e}"})


def gradients(n_frames: int) -> Row:
    import torch
    from nnmnkwii.autograd import mlpg

    from deltaspeech.torch import generate

    torch.set_num_threads(1)
    means, variances = (torch.tensor(each[0], dtype=torch.float32) for each in drawn([n_frames]))
    means.requires_grad_()

    def ours() -> torch.Tensor:
        return torch.autograd.grad(
            generate(means[None], variances[None], HTS).square().sum(), means
        )

    def theirs() -> torch.Tensor:
        return torch.autograd.grad(mlpg(means, variances, HTS).square().sum(), means)

    gap = float((ours()[0] - theirs()[0]).abs().max())
    seconds = best_seconds({"ours": ours}, 10) | best_seconds({"nnmnkwii": theirs}, 2)
    case = f"forward and backward, {n_frames} frames"
    return Row("generation", case, seconds, n_frames, {"largest difference": f"{gap:.0e}"})


def rows() -> Iterator[Row]:
    if not installed("nnmnkwii"):
        return
    for n in 50, 500, 20_000:
        yield generation(f"one sequence of {n:,} frames", [n])
    yield generation("a batch of 32, 200 to 820 frames each", list(range(200, 840, 20)))
    if installed("torch"):
        yield gradients(500)
