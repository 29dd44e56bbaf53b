"""The unit of work of every acoustic model: a shard of utterances, with or without state paths."""

from dataclasses import dataclass, replace

import numpy as np

from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Graphs, Paths
from deltaspeech.trellis.lattices import Lattices


@dataclass(frozen=True)
class Batch:
    """Some utterances, and the graph that each is to follow."""

    statics: Ragged  # per utterance, (T, D) and normalised
    graphs: Graphs
    group: np.ndarray  # (utterances,) those of one group share a speaker transform

    def take(self, utterances: np.ndarray) -> Batch:
        graphs = self.graphs.followed_by(self.graphs.which[utterances])
        return Batch(self.statics.take(utterances), graphs, self.group[utterances])

    def following(self, graph: Graphs) -> Batch:
        """The same utterances, all following one graph."""
        return Batch(self.statics, graph.followed_by(np.zeros(len(self.statics))), self.group)

    def with_self_loops(self, stay: np.ndarray | None) -> Batch:
        """Set each state's self-loop probability, or keep the graphs' own if `stay` is None."""
        return self if stay is None else replace(self, graphs=self.graphs.with_self_loops(stay))

    def with_paths(self, paths: Paths) -> AlignedBatch:
        return AlignedBatch(self.statics, self.graphs, self.group, paths)


@dataclass(frozen=True)
class SearchedBatch(Batch):
    """A batch with the first pass's lattices at their full margin, which path models share."""

    lattices: Lattices


@dataclass(frozen=True)
class AlignedBatch(Batch):
    """A batch with one state path for each utterance that has any."""

    paths: Paths

    def aligned(self) -> tuple[Ragged, Ragged]:
        """The statics and the states of the utterances that have a path."""
        return self.statics.take(self.paths.utterance), self.paths.states

    def speakers(self) -> list[str | None]:
        """The speakers of those utterances, where they are known."""
        return [None] * len(self.paths)
