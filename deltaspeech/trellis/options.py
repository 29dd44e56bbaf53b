"""The options that trade a search's accuracy against its time."""

import math
from dataclasses import dataclass

from deltaspeech.runtime.parsing import setting
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.pruning import Pruning

_USUAL_SCALE = 14.0
_FEW_ACTIVE, _MANY_ACTIVE = 500, 3000


@dataclass(frozen=True)
class SearchOptions:
    """The ``search.*`` settings."""

    beam: float = setting(220.0, 1, 1e5)  # in nats, at a grammar weight of up to _USUAL_SCALE
    max_active: int | None = setting(None, 1, 10**7, key="most")  # nodes alive at a frame
    margin: float = setting(6.0)  # the lattice beam, in units of the grammar weight
    candidates: int = setting(20, 1, 10**4)  # the length of the N-best list that is rescored
    width: int = setting(100, 0, 10**5)  # hypotheses a frame in a path model's search; 0 for none

    def pruning(self, weights: Weights = Weights(), n_nodes: int = 0) -> Pruning:
        """A word pays its grammar cost as it starts, so a heavier grammar needs a wider beam.

        Unless it is set, `max_active` grows with the root of the size of the graph.
        """
        most = self.max_active or min(max(5 * math.isqrt(n_nodes), _FEW_ACTIVE), _MANY_ACTIVE)
        return Pruning(self.beam * max(1.0, weights.scale / _USUAL_SCALE), most)


# For graphs that spell one transcript.
ALIGNING = SearchOptions(beam=150.0, max_active=_MANY_ACTIVE, margin=60.0, candidates=1, width=30)
