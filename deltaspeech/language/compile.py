"""Compiling a grammar and a lexicon into the graphs that are searched."""

import numpy as np

from deltaspeech.acoustic.algorithms.tying import CLOSES, OPENS, Tying
from deltaspeech.language.contexts import UnitGraphs, expand_units
from deltaspeech.language.grammar import BACK_OFF, Grammar, NGramGrammar
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.language.prefix_tree import compile_tree
from deltaspeech.runtime.ragged import ranges
from deltaspeech.trellis.graphs import Arcs, Graphs


def compile_graphs(grammar: Grammar, lexicon: Lexicon, tying: Tying, pause: float) -> Graphs:
    """Compile the decoding graphs. `pause` is the probability of optional silence at a word gap."""
    if isinstance(grammar, NGramGrammar):
        return compile_tree(grammar, lexicon, tying, pause)
    return expand_units(_spell_out(grammar, lexicon, pause), tying)[0]


def _spell_out(grammar: Grammar, lexicon: Lexicon, pause: float) -> UnitGraphs:
    """Replace each word by its units. A label is the word that starts on that arc."""
    n_graphs, n_nodes = len(grammar.first) - 1, len(grammar.final)
    owner = np.repeat(np.arange(n_graphs), np.diff(grammar.first))
    start, end = grammar.first[:-1], n_nodes + np.arange(n_graphs)

    # All arcs that reach one node by one word share a copy of the word's pronunciations.
    said = grammar.word != BACK_OFF
    copies, copy = np.unique(
        grammar.word[said] * n_nodes + grammar.target[said], return_inverse=True
    )
    word, after = np.divmod(copies, n_nodes)
    entry = n_nodes + n_graphs + np.arange(len(copies))
    n_ways = np.diff(lexicon.first)[word]
    ways, way_copy = ranges(lexicon.first[word], n_ways), np.repeat(np.arange(len(word)), n_ways)
    spelt = lexicon.pronunciations.take(ways)
    heads, tails = spelt.offsets[:-1], spelt.offsets[1:] - 1
    inner = n_nodes + n_graphs + len(copies) + np.arange(len(spelt.values))
    arcs = Arcs.of(inner, inner + 1)
    arcs.source[heads], arcs.target[tails] = entry[way_copy], after[way_copy]
    arcs.label[heads], arcs.grammar[heads] = word[way_copy], lexicon.log_probabilities[ways]

    stops, go_on = np.flatnonzero(grammar.final > -np.inf), np.log1p(-pause)
    free = Arcs.join([
        Arcs.of(grammar.source[said], entry[copy], grammar=grammar.weight[said] + go_on),
        Arcs.of(grammar.source[~said], grammar.target[~said], grammar=grammar.weight[~said]),
        Arcs.of(stops, end[owner[stops]], grammar=grammar.final[stops] + go_on),
    ])  # fmt: skip
    place = np.zeros(len(inner), np.int64)
    place[heads] += OPENS
    place[tails] += CLOSES
    owners = owner, np.arange(n_graphs), owner[after], owner[after][way_copy][spelt.owners]
    units = UnitGraphs(np.concatenate(owners), start, end, free, arcs, spelt.values, place)
    return units.with_pauses(np.union1d(start, after), pause)
