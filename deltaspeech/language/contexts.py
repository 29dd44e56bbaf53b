"""Expanding graphs of units into graphs of context-dependent HMM states."""

from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.tying import SILENCE, Tying
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.graphs import NON_EMITTING, Arcs, Graphs


class UnitGraphs(NamedTuple):
    """Graphs whose `arcs` are each one unit long, and whose `free` arcs take no time."""

    owner: np.ndarray  # (nodes,) a graph
    start: np.ndarray  # (graphs,)
    end: np.ndarray
    free: Arcs
    arcs: Arcs
    unit: np.ndarray  # one for each of `arcs`
    place: np.ndarray  # likewise, the unit's place in its word

    def with_pauses(self, nodes: np.ndarray, pause: float) -> UnitGraphs:
        """Add a loop of silence, with this probability, at each of the nodes."""
        if pause == 0:
            return self
        return self._replace(
            arcs=Arcs.join([self.arcs, Arcs.of(nodes, nodes, grammar=np.log(pause))]),
            unit=np.append(self.unit, np.full(len(nodes), SILENCE)),
            place=np.pad(self.place, (0, len(nodes))),
        )


def _grouped(keys: np.ndarray, values: np.ndarray, n_keys: int) -> Ragged:
    """Return the values of each key from 0 to `n_keys` - 1."""
    order = np.argsort(keys, kind="stable")
    return Ragged(values[order], offsets_of(np.bincount(keys, minlength=n_keys)))


def _contexts(
    nodes: np.ndarray, contexts: np.ndarray, source: np.ndarray, target: np.ndarray, n_nodes: int
) -> Ragged:
    """Return for each node the contexts that are given there, or reach it along the arcs."""
    size, onward = contexts.max() + 1, _grouped(source, target, n_nodes)
    known = fresh = np.unique(nodes.astype(np.int64) * size + contexts)
    while len(fresh):
        reached = onward.take(fresh // size)
        pairs = reached.values.astype(np.int64) * size + (fresh % size)[reached.owners]
        fresh = np.setdiff1d(pairs, known)
        known = np.append(known, fresh)
    return _grouped(known // size, known % size, n_nodes)


def _in_context(arcs: Arcs, lefts: Ragged, rights: Ragged) -> tuple[np.ndarray, ...]:
    """Return (arc, left, right) for all the contexts that may precede and follow each arc."""
    left = lefts.take(arcs.source)
    right = rights.take(arcs.target[left.owners])
    return left.owners[right.owners], left.values[right.owners], right.values


def expand_units(units: UnitGraphs, tying: Tying) -> tuple[Graphs, np.ndarray]:
    """Return the graphs of states, and the arc of `units` that each emitting node is part of.

    The emitting nodes come first. Each node of `units` gives a non-emitting node for each pair of
    units that may stand on its left and right.
    """
    arcs, free, n_nodes = units.arcs, units.free, len(units.owner)
    context = units.unit if tying.uses_context else np.full(len(units.unit), SILENCE)
    size, edge = context.max() + 1, np.full(len(units.start), SILENCE)
    seen = np.append(context, edge)
    lefts = _contexts(np.append(arcs.target, units.start), seen, free.source, free.target, n_nodes)
    rights = _contexts(np.append(arcs.source, units.end), seen, free.target, free.source, n_nodes)

    def node_key(node: np.ndarray, left: np.ndarray | int, right: np.ndarray) -> np.ndarray:
        return (node.astype(np.int64) * size + left) * size + right

    # An arc needs one chain of nodes per distinct state sequence. Trees ask about one side at a
    # time, so a sequence's contexts are all pairs of some lefts and some rights.
    arc, left, right = _in_context(arcs, lefts, rights)
    sequences, sequence = tying.sequences(
        units.unit[arc], np.stack([left, right, units.place[arc]])
    )
    keys, chain = np.unique(arc * len(sequences) + sequence, return_inverse=True)
    chain_arc, chains = keys // len(sequences), sequences.take(keys % len(sequences))
    n_emitting, heads, tails = len(chains.values), chains.offsets[:-1], chains.offsets[1:] - 1
    entered, before = np.divmod(np.unique(chain * size + left), size)
    exited, after = np.divmod(np.unique(chain * size + right), size)
    entering, exiting = chain_arc[entered], chain_arc[exited]
    passing, left, right = _in_context(free, lefts, rights)
    opening = rights.take(units.start)

    ends = [
        node_key(arcs.source[entering], before, context[entering]),
        node_key(arcs.target[exiting], context[exiting], after),
        node_key(free.source[passing], left, right),
        node_key(free.target[passing], left, right),
        node_key(units.start[opening.owners], SILENCE, opening.values),
    ]
    non_emitting, numbers = np.unique(np.concatenate(ends), return_inverse=True)
    cuts = np.cumsum([len(each) for each in ends[:-1]])
    entry, way_out, source, target, opened = np.split(n_emitting + numbers, cuts)
    start = n_emitting + len(non_emitting) + np.arange(len(units.start))
    emitting = np.arange(n_emitting)
    inside = np.delete(emitting, tails)
    expanded = Arcs.join([
        Arcs.of(emitting, emitting),
        Arcs.of(inside, inside + 1),
        Arcs.of(entry, heads[entered], arcs.label[entering], grammar=arcs.grammar[entering]),
        Arcs.of(tails[exited], way_out),
        Arcs.of(source, target, free.label[passing], grammar=free.grammar[passing]),
        Arcs.of(start[opening.owners], opened),
    ])  # fmt: skip
    state = np.append(chains.values, np.full(len(non_emitting) + len(start), NON_EMITTING))
    part_of = chain_arc[chains.owners]
    nodes = arcs.source[part_of], non_emitting // size**2, units.start
    return _shortened(state, units.owner[np.concatenate(nodes)], start, expanded), part_of


def _shortened(state: np.ndarray, owner: np.ndarray, start: np.ndarray, arcs: Arcs) -> Graphs:
    """Build the graphs, removing each non-emitting node whose bypass needs no more arcs."""
    n_nodes, kept = len(state), np.ones(len(state), bool)
    while True:
        n_in, n_out = (np.bincount(ends, minlength=n_nodes) for ends in (arcs.target, arcs.source))
        idle = (state == NON_EMITTING) & (n_in * n_out > 0) & (n_in * n_out <= n_in + n_out)
        idle[arcs.target[idle[arcs.source]]] = False  # never two neighbours at once
        if not idle.any():
            break
        into, out = idle[arcs.target], idle[arcs.source]
        onward = _grouped(arcs.source[out], np.flatnonzero(out), n_nodes).take(arcs.target[into])
        direct = arcs.take(np.flatnonzero(into)[onward.owners]).then(arcs.take(onward.values))
        arcs, kept = Arcs.join([arcs.take(~into & ~out), direct]), kept & ~idle
    number = (np.cumsum(kept) - 1).astype(np.int32)
    arcs = arcs._replace(source=number[arcs.source], target=number[arcs.target])
    return Graphs.build(state[kept], owner[kept], number[start], arcs)
