"""Whether the parts of a loaded recogniser are sound and agree with each other."""

import math

import numpy as np

from deltaspeech.acoustic.protocol import Model
from deltaspeech.corpus.text import TEXT_VERSION
from deltaspeech.frontend.normalize import Normalizer
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.language.lexicon import NO_STRESS, Lexicon
from deltaspeech.language.numerals import check_language
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.parsing import parse, rules_of, values_of
from deltaspeech.runtime.validation import (
    LARGEST,
    check_array,
    check_indices,
    check_number,
    check_offsets,
    require,
)
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.options import SearchOptions


def check_parts(first_pass: FirstPass, model: Model, weights: Weights) -> None:
    """Raise `InputError` if one of the values that a model file gave cannot be right."""
    n_states, n_statics = _check_first_pass(first_pass)
    model.check_stored(n_states, n_statics)
    _check_weights(weights)


def _check_first_pass(first_pass: FirstPass) -> tuple[int, int]:
    """Check the first pass, and return its numbers of states and of statics."""
    n_statics = _check_front_end(first_pass.front_end, first_pass.normalizer)
    _check_lexicon(first_pass.lexicon)
    first_pass.grammar.check_stored(len(first_pass.lexicon.words))
    n_states = first_pass.tying.check_stored(len(first_pass.lexicon.units))
    check_array(first_pass, "stay", (n_states,), 1e-6, 1 - 1e-6)
    check_number(first_pass, "pause", 0, 1 - 1e-6)
    check_number(first_pass, "passes", 0, 100)
    first_pass.hmm.check_stored(n_states, n_statics)
    if first_pass.unadapted is not None:
        first_pass.unadapted.check_stored(n_states, n_statics)
    if first_pass.noise is not None:
        first_pass.noise.check_stored(1, len(first_pass.hmm.windows) * n_statics)
    if first_pass.truncation_cost is not None:
        check_number(first_pass, "truncation_cost", 0, LARGEST)
    _check_weights(first_pass.weights)
    parse(values_of(first_pass.search), rules_of(SearchOptions), "search.")
    return n_states, n_statics


def _check_front_end(front_end: FrontEnd, normalizer: Normalizer) -> int:
    """Check both, and return the number of statics. Given features may be in any units."""
    columns = front_end.columns
    check_number(front_end, "width", 0, LARGEST)
    check_number(front_end, "sample_rate", 0 if columns else 1, LARGEST)
    within = all(0 <= column < front_end.width for column in columns)
    require(within, front_end, "columns", f"numbers under the width, {front_end.width}")
    n_statics, largest = (len(columns), 1e38) if columns else (front_end.mel.n_columns, LARGEST)
    if front_end.projection is not None:
        require(columns, front_end, "projection", "none, for audio")
        _, n_statics = check_array(front_end, "projection", (len(columns) + 1, None), -1e60, 1e60)
    check_array(normalizer, "mean", (n_statics,), -largest, largest)
    check_array(normalizer, "variance", (n_statics,), 1e-10, largest**2)
    check_number(normalizer, "prior_frames", 1e-6, 1e12)
    return n_statics


def _check_lexicon(lexicon: Lexicon) -> None:
    kinds = "words", "letters", "phones"
    require(lexicon.kind in kinds, lexicon, "kind", " or ".join(kinds))
    for field in "words", "units":
        names = getattr(lexicon, field)
        require(len(set(names)) == len(names), lexicon, field, "no name twice")
    n_ways = check_offsets(lexicon, "first", len(lexicon.words))
    length = check_offsets(lexicon.pronunciations, "offsets", n_ways)
    check_indices(lexicon.pronunciations, "values", length, len(lexicon.units))
    check_array(lexicon, "log_probabilities", (n_ways,), -math.inf, 1e-6)
    if lexicon.stress is not None:
        check_array(lexicon, "stress", (length,), NO_STRESS, 2, np.int8)
    require(set(lexicon.guessed) <= set(lexicon.words), lexicon, "guessed", "its own words")
    check_number(lexicon, "text_version", 1, TEXT_VERSION)
    if lexicon.language is not None:
        check_language(lexicon.language)


def _check_weights(weights: Weights) -> None:
    check_number(weights, "scale", 1e-6, LARGEST)
    check_number(weights, "bonus", -LARGEST, LARGEST)
    check_number(weights, "reach", 0, 100)
