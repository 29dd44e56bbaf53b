"""Compiling a lexicon into a prefix tree, which is searched together with an n-gram model.

Words share their first units. A word is told from the others just before its last unit, so that all
words can share their last units too, with the many right contexts that those have.
"""

import numpy as np

from deltaspeech.acoustic.algorithms.tying import CLOSES, OPENS, Tying
from deltaspeech.language.contexts import UnitGraphs, expand_units
from deltaspeech.language.grammar import BACK_OFF, NGramGrammar
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.language.tries import EMPTY, Trie
from deltaspeech.runtime.ragged import Ragged, offsets_of, ranges
from deltaspeech.trellis.graphs import NO_LABEL, Arcs
from deltaspeech.trellis.look_ahead import STOP_LEAF, Successors
from deltaspeech.trellis.tree_graphs import TreeGraph


def compile_tree(grammar: NGramGrammar, lexicon: Lexicon, tying: Tying, pause: float) -> TreeGraph:
    """Compile the tree of the grammar's words. Its size does not depend on the n-grams.

    The leaves are the end of the sentence, and then the pronunciations in alphabetical order.
    """
    words = np.array(grammar.vocabulary)
    ways = ranges(lexicon.first[words], lexicon.n_ways[words])
    spellings = [each.tolist() for each in lexicon.pronunciations.take(ways)]
    ways = ways[sorted(range(len(ways)), key=spellings.__getitem__)]
    units, n_prefixes = _unit_tree(lexicon.pronunciations.take(ways), pause)
    graph, part_of = expand_units(units, tying)
    is_in_prefix = np.pad(part_of < n_prefixes, (0, len(graph.state) - len(part_of)))
    leaf_word = np.append(NO_LABEL, np.searchsorted(lexicon.first, ways, "right") - 1)
    return TreeGraph.of(graph, is_in_prefix, leaf_word, _successors(grammar, lexicon, ways))


def _unit_tree(spelt: Ragged, pause: float) -> tuple[UnitGraphs, int]:
    """Return the graph of units, and how many of its first arcs come before a word's last unit."""
    tails = spelt.offsets[1:] - 1
    trie = Trie.of(Ragged(np.delete(spelt.values, tails), offsets_of(spelt.lengths - 1)))
    prefixes, root = np.arange(1, len(trie.parent)), np.array([EMPTY])
    endings, ending = np.unique(2 * spelt.values[tails] + (spelt.lengths == 1), return_inverse=True)
    last_unit, is_whole_word = np.divmod(endings, 2)
    closing = len(trie.parent) + np.arange(len(endings))
    end, go_on = closing[-1:] + 1, np.log1p(-pause)
    free = Arcs.join([
        Arcs.of(root, end, STOP_LEAF, grammar=go_on),
        Arcs.of(trie.node, closing[ending], 1 + np.arange(len(spelt)), grammar=go_on),
    ])  # fmt: skip
    arcs = Arcs.join([Arcs.of(trie.parent[1:], prefixes), Arcs.of(closing, root)])
    unit = np.append(trie.symbol[1:], last_unit)
    place = np.append(OPENS * (trie.parent[1:] == EMPTY), CLOSES + OPENS * is_whole_word)
    units = UnitGraphs(np.zeros(end[0] + 1, np.int64), root, end, free, arcs, unit, place)
    return units.with_pauses(root, pause), len(prefixes)


def _successors(grammar: NGramGrammar, lexicon: Lexicon, ways: np.ndarray) -> Successors:
    """Give each arc of the grammar an entry for each of its word's pronunciations."""
    leaf = np.zeros(len(lexicon.log_probabilities), np.int32)
    leaf[ways] = 1 + np.arange(len(ways))
    backs, said = grammar.word == BACK_OFF, np.flatnonzero(grammar.word != BACK_OFF)
    n_ways = lexicon.n_ways[grammar.word[said]]
    way, arc = ranges(lexicon.first[grammar.word[said]], n_ways), np.repeat(said, n_ways)
    weight = grammar.weight[arc] + lexicon.log_probabilities[way]
    return Successors.of(
        Arcs.of(grammar.source[arc], grammar.target[arc], leaf[way], grammar=weight),
        Arcs.of(grammar.source[backs], grammar.target[backs], grammar=grammar.weight[backs]),
        grammar.final,
    )
