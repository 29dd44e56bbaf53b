import numpy as np
import pytest

from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.best import viterbi
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Arcs, Graphs, Weights
from deltaspeech.trellis.truncation import allow_truncation


@pytest.mark.parametrize(("frame_count", "expected"), [(2, None), (3, -9.0), (4, -5.0), (5, -1.0)])
def test_path_may_end_inside_last_word_only(frame_count, expected):
    """The words have the states 0-1 and 2-4, and the arc to the end has a grammar weight of -1."""
    labels = np.array([0, NO_LABEL, 1, NO_LABEL, NO_LABEL, NO_LABEL])
    arcs = Arcs.of(
        np.array([5, 0, 1, 2, 3, 4]),
        np.array([0, 1, 2, 3, 4, 6]),
        labels,
        grammar=np.array([0, 0, 0, 0, 0, -1.0]),
    )
    states = np.append(np.arange(5), 2 * [NON_EMITTING])
    graphs = allow_truncation(Graphs.build(states, np.zeros(7, int), np.array([5]), arcs), 4.0)
    paths = viterbi(graphs, Ragged.of([np.zeros(5 * frame_count)]))
    assert paths.total(Weights()).tolist() == ([] if expected is None else [expected])
