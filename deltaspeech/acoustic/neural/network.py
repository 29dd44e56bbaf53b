"""A time-delay network with residual blocks, as plain arrays that numpy evaluates.

With o the statics under some windows, and N a layer norm that has no parameters,

    h = o A + a
    h = h + relu((k * N(h)) U + u) V + v        once for each block
    p(state | statics) = softmax(N(h) B + b)

where k * is a depthwise convolution over time, whose taps are `STRIDE` frames apart and see zeros
outside the utterance. A frame's output thus needs h at every third frame only, which makes training
three times cheaper (Peddinti, Povey and Khudanpur, 2015).
"""

from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.validation import check_array, require

STRIDE = 3
TAPS = 5
EPSILON = 1e-5  # added to the variance in N
_EXPANSION = 2


class Network(NamedTuple):
    """The float32 parameters, for F inputs, C channels, H hidden units and L blocks."""

    input: np.ndarray  # A (F, C)
    input_bias: np.ndarray  # a (C,)
    kernels: np.ndarray  # k (L, C, taps)
    up: np.ndarray  # U (L, C, H)
    up_bias: np.ndarray  # u (L, H)
    down: np.ndarray  # V (L, H, C)
    down_bias: np.ndarray  # v (L, C)
    output: np.ndarray  # B (C, states)
    output_bias: np.ndarray  # b (states,)

    @classmethod
    def random(
        cls, n_inputs: int, width: int, depth: int, priors: np.ndarray, rng: np.random.Generator
    ) -> Network:
        """A network whose posteriors are close to the priors."""

        def matrices(gain: float, *shape: int) -> np.ndarray:
            return rng.normal(0, gain / np.sqrt(shape[-2]), shape)

        units, kernels = _EXPANSION * width, rng.normal(0, 0.3, (depth, width, TAPS))
        kernels[..., TAPS // 2] += 0.5
        kernels[0] = np.eye(TAPS)[TAPS // 2]  # The first block starts by looking at one frame.
        arrays = (
            matrices(1, n_inputs, width), np.zeros(width), kernels,
            matrices(1, depth, width, units), np.zeros((depth, units)),
            matrices(0.5, depth, units, width), np.zeros((depth, width)),
            matrices(0.1, width, len(priors)), np.log(priors),
        )  # fmt: skip
        return cls(*(each.astype(np.float32) for each in arrays))

    def embeddings(self, frames: np.ndarray) -> np.ndarray:
        """The last N(h), as (T, C), for one utterance's (T, F) frames."""
        h, reach = frames @ self.input + self.input_bias, STRIDE * (self.kernels.shape[2] // 2)
        for n, kernel in enumerate(self.kernels):
            padded = np.pad(_layer_norm(h), ((reach, reach), (0, 0)))
            mixed = sum(tap * padded[STRIDE * i :][: len(h)] for i, tap in enumerate(kernel.T))
            units = np.maximum(mixed @ self.up[n] + self.up_bias[n], 0)
            h += units @ self.down[n] + self.down_bias[n]
        return _layer_norm(h)

    def logits(self, embeddings: np.ndarray, states: np.ndarray | slice) -> np.ndarray:
        """These states' log posteriors, but for a constant in each frame."""
        return embeddings @ self.output[:, states] + self.output_bias[states]

    def check_stored(self, n_inputs: int, n_states: int) -> None:
        def check(field: str, *shape: int | None) -> tuple[int, ...]:
            return check_array(self, field, shape, -1e3, 1e3, np.float32)

        _, width = check("input", n_inputs, None)
        depth, _, taps = check("kernels", None, width, None)
        require(taps % 2, self, "kernels", "an odd number of taps")
        _, _, units = check("up", depth, width, None)
        check("down", depth, units, width)
        check("output", width, n_states)
        check("input_bias", width)
        check("up_bias", depth, units)
        check("down_bias", depth, width)
        check("output_bias", n_states)


def _layer_norm(h: np.ndarray) -> np.ndarray:
    centred = h - h.mean(1, keepdims=True)
    return centred / np.sqrt(np.vecdot(centred, centred)[:, None] / h.shape[1] + EPSILON)
