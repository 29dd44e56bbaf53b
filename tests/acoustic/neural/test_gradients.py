import numpy as np
import pytest
from scipy.special import log_softmax

from deltaspeech.acoustic.neural.chunks import Chunks
from deltaspeech.acoustic.neural.network import STRIDE, Network

pytest.importorskip("torch")


def test_torch_gives_the_slopes_of_the_network_that_numpy_decodes_with():
    from deltaspeech.acoustic.neural.gradients import gradient

    rng, lengths, gap = np.random.default_rng(0), (7, 1, 4), 2
    shapes = Network.random(5, 8, 2, np.ones(6 + 3 * 2), rng)
    network = Network(*(rng.normal(0, 0.5, each.shape) for each in shapes))
    utterances = [rng.normal(size=(STRIDE * n, 5)) for n in lengths]
    present = np.hstack([[1.0] * n + [0.0] * gap for n in lengths])
    frames = rng.normal(size=(len(present), 5))
    frames[present == 1] = np.vstack(utterances)[::STRIDE]
    targets = np.eye(6)[rng.integers(6, size=len(present))] * present[:, None]
    contexts = rng.integers(2, size=(len(present), 3))

    def loss(network):
        logits = [network.logits(network.embeddings(each), slice(None)) for each in utterances]
        own, further = np.hsplit(np.vstack(logits)[::STRIDE], [6])
        named = log_softmax(further.reshape(-1, 3, 2), 2) * np.eye(2)[contexts[present == 1]]
        return -np.vdot(log_softmax(own, 1), targets[present == 1]) - 0.3 * named.sum()

    chunks = Chunks(frames[None], None, contexts[None], present[None])
    slopes, _ = gradient(network, chunks, 6, lambda p: p * present[:, None] - targets, 0.3)
    for name, slope in slopes._asdict().items():
        step = 1e-7 * rng.normal(size=slope.shape)
        up, down = (network._replace(**{name: getattr(network, name) + s}) for s in (step, -step))
        assert np.vdot(slope, step) == pytest.approx((loss(up) - loss(down)) / 2, rel=1e-4, abs=0)
