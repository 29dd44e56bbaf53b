"""Letting a path end inside its last word, as it must where a recording was cut short."""

from dataclasses import replace

import numpy as np

from deltaspeech.runtime.ragged import offsets_of
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Arcs, Graphs


def allow_truncation(graphs: Graphs, state_cost: float) -> Graphs:
    """Add an arc to the end from each emitting node that reaches it without starting a word.

    `graphs` holds one graph. The arc has the grammar weight of the arcs that it bypasses, and costs
    `state_cost` nats for each emitting node on them.
    """
    node_count, emits = len(graphs.state), graphs.state != NON_EMITTING
    is_end = ~emits & (np.diff(graphs.first_arc) == 0)
    arcs = graphs.arcs.take(graphs.arcs.label == NO_LABEL)
    skipped = np.where(is_end, 0.0, np.inf)
    while True:
        previous = skipped.copy()
        np.minimum.at(skipped, arcs.source, skipped[arcs.target] + emits[arcs.target])
        if np.array_equal(previous, skipped):
            break
    arcs = arcs.take(skipped[arcs.source] == skipped[arcs.target] + emits[arcs.target])
    grammar = np.where(is_end, 0.0, -np.inf)
    while True:
        previous = grammar.copy()
        np.maximum.at(grammar, arcs.source, grammar[arcs.target] + arcs.grammar)
        if np.array_equal(previous, grammar):
            break
    sources = np.flatnonzero(emits & (skipped > 0) & (skipped < np.inf))
    exits = Arcs.of(
        sources,
        np.full(len(sources), is_end.argmax()),
        transition=-state_cost * skipped[sources],
        grammar=grammar[sources],
    )
    arcs = Arcs.join([graphs.arcs, exits])
    return replace(
        graphs,
        arcs=arcs.take(np.argsort(arcs.source, kind="stable")),
        first_arc=offsets_of(np.bincount(arcs.source, minlength=node_count)),
    )
