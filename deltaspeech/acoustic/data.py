"""What an acoustic model's `train` method is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.runtime.shards import Shards, Threads
from deltaspeech.runtime.threads import count_jobs
from deltaspeech.trellis.graphs import Graphs, Weights


@dataclass(frozen=True)
class TrainingData:
    """The training set, normalised, adapted and aligned to its transcripts by the first pass."""

    shards: Shards[AlignedBatch]
    hmm: HMM  # the first pass's
    silent: np.ndarray  # (states,) whether each belongs to silence
    recognition: Graphs  # everything that may be said, if the model is `discriminative`
    weights: Weights  # the first pass's, for that graph
    seed: int = 0
    curve: list[float] = field(default_factory=list)  # append the objective per frame, for reports
    development: TrainingData | None = None  # held out, if the model `validates`
    units: np.ndarray | None = None  # (states,) the number of each one's phone, letter or word

    @property
    def n_states(self) -> int:
        return len(self.silent)

    @property
    def jobs(self) -> int:
        """The threads that training may use on this machine: all its cores, with a cluster."""
        workers = self.shards.workers
        return count_jobs(workers.jobs if isinstance(workers, Threads) else None)

    def speakers(self) -> Iterator[str | None]:
        """Yield the speaker of each of `utterances`, or None if it has no label."""
        for speakers in self.shards.map(_speakers):
            yield from speakers

    def utterances(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each utterance's (T, D) statics and (T,) states."""
        for statics, states in self.shards.map(AlignedBatch.aligned):
            yield from zip(statics, states)


def _speakers(batch: AlignedBatch) -> list[str | None]:
    return batch.speakers()
