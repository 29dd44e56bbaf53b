"""A small network that predicts each frame's Gaussian, and the two ways to train it."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from deltaspeech.experiment.synthesis.data import CONTEXT, N_TIMINGS, Sentence
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import track
from deltaspeech.torch import log_prob

_WIDTH, _DROPOUT, _RATE = 192, 0.1, 3e-3
_BATCH = 8  # sentences


class Network(nn.Module):
    """Maps a frame's phone context to the means and variances of its statics and deltas."""

    def __init__(self, n_phones: int, frames: np.ndarray) -> None:
        """`frames` are the training set's statics and deltas, which set the outputs' units."""
        super().__init__()
        self.centre, self.scale = torch.tensor(frames.mean(0)), torch.tensor(frames.std(0))
        self.places = torch.arange(len(CONTEXT)) * n_phones
        self.phones = nn.EmbeddingBag(len(CONTEXT) * n_phones, _WIDTH, mode="sum")
        self.timings = nn.Linear(N_TIMINGS, _WIDTH)
        self.layers = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Dropout(_DROPOUT),
            nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 2 * frames.shape[1]),
        )  # fmt: skip
        nn.init.normal_(self.phones.weight, std=0.2)
        nn.init.normal_(self.timings.weight, std=0.5)

    def forward(self, sentences: Sequence[Sentence]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        phones, timings = (torch.tensor(np.vstack(part)) for part in list(zip(*sentences))[:2])
        means, logs = self.layers(self.phones(phones + self.places) + self.timings(timings)).chunk(
            2, 1
        )
        lengths = [len(each.statics) for each in sentences]
        means, variances = (
            self.centre + self.scale * means,
            self.scale**2 * logs.clamp(-12, 12).exp(),
        )
        return list(zip(means.split(lengths), variances.split(lengths)))


Objective = Callable[[np.ndarray, torch.Tensor, torch.Tensor, Windows], torch.Tensor]


def _independent(
    statics: np.ndarray, means: torch.Tensor, variances: torch.Tensor, windows: Windows
) -> torch.Tensor:
    """log N(Wc; m, P^-1), without its constant."""
    errors = torch.tensor(windows.apply(statics)) - means
    return -(variances.log() + errors**2 / variances).sum() / 2


def _normalized(
    statics: np.ndarray, means: torch.Tensor, variances: torch.Tensor, windows: Windows
) -> torch.Tensor:
    return log_prob(torch.tensor(statics)[None], means[None], variances[None], windows)[0]


OBJECTIVES: dict[str, Objective] = {"independent": _independent, "trajectory": _normalized}


def fit(
    name: str, train: Sequence[Sentence], dev: Sequence[Sentence], n_phones: int, windows: Windows,
    epochs: int, seed: int,
) -> Network:  # fmt: skip
    """Train under one of `OBJECTIVES`, and keep the epoch at which it was highest on `dev`.

    The seed fixes the initial weights and the order of the sentences for both objectives alike.
    """

    def per_frame(sentences: Sequence[Sentence]) -> torch.Tensor:
        pairs = zip(sentences, network(sentences))
        values = [OBJECTIVES[name](each.statics, m, v, windows) for each, (m, v) in pairs]
        return torch.stack(values).sum() / sum(len(each.statics) for each in sentences)

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = Network(n_phones, np.vstack([windows.apply(each.statics) for each in train]))
        optimizer = torch.optim.AdamW(network.parameters(), _RATE)
        n_batches, rng = math.ceil(len(train) / _BATCH), np.random.default_rng(seed)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, epochs * n_batches)
        kept = []
        for _ in track(range(epochs), f"Training the {name} network", epochs):
            network.train()
            for batch in np.array_split(rng.permutation(len(train)), n_batches):
                optimizer.zero_grad()
                (-per_frame([train[n] for n in batch])).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 5.0)
                optimizer.step()
                schedule.step()
            network.eval()
            with torch.no_grad():
                kept.append((float(per_frame(dev)), copy.deepcopy(network)))
    return max(kept, key=lambda pair: pair[0])[1]


def predict(network: Network, sentence: Sentence) -> tuple[np.ndarray, np.ndarray]:
    with torch.no_grad():
        ((means, variances),) = network([sentence])
    return means.numpy(), variances.numpy()
