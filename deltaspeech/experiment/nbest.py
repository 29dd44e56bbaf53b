"""N-best lists with every score, as a test keeps them and as nbest/SYSTEM.jsonl holds them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch
from itertools import product
from operator import add
from typing import Any

import numpy as np

from deltaspeech.acoustic.product import ProductModel
from deltaspeech.acoustic.protocol import Model
from deltaspeech.language.edits import count_errors
from deltaspeech.recognizer.first_pass import AdaptedClips
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.recognizer.transcriber import Transcriber
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Paths

# total = acoustic + transition + grammar, where grammar has its weight and the word bonus. A model
# with Z(s) has the last two as well, and then acoustic = independent - log_z.
_FIELDS = "text", "errors", "total", "acoustic", "transition", "grammar", "independent", "log_z"

Entry = Sequence[Any]  # the values of _FIELDS


def nbest_lists(
    adapted: AdaptedClips, recognizer: Recognizer, references: Mapping[str, Sequence[str]]
) -> dict[str, list[Entry]]:
    """Decode segments, and return by id the best entry for each text that was found, best first.

    `references` has the tokens against which errors are counted afterwards. An utterance that the
    background model rejected throughout has no list.
    """
    first_pass, merged = recognizer.first_pass, dict[str, list[Entry]]()
    for index, entries in _list_segment_entries(adapted, recognizer).items():
        name = adapted.clips.utterances[index].id
        if name in merged:
            entries = _concatenate_entries(merged[name], entries, first_pass.search.candidates)
        merged[name] = entries
    return {
        name: [
            (text, count_errors(references[name], first_pass.split_tokens(text.split())), *scores)
            for text, *scores in entries
        ]
        for name, entries in merged.items()
    }


def _concatenate_entries(first: list[Entry], second: list[Entry], count: int) -> list[Entry]:
    """Return the best `count` texts of one segment followed by another. Their scores add."""
    best: dict[str, Entry] = {}
    for left, right in sorted(product(first, second), key=lambda pair: -pair[0][1] - pair[1][1]):
        text = f"{left[0]} {right[0]}".strip()
        best.setdefault(text, (text, *map(add, left[1:], right[1:])))
    return list(best.values())[:count]


def _list_segment_entries(adapted: AdaptedClips, recognizer: Recognizer) -> dict[int, list[Entry]]:
    """Return the entries, without their errors, of each accepted segment."""
    first_pass, model, weights = recognizer.first_pass, recognizer.model, recognizer.weights
    decoded = Transcriber(first_pass, model, weights, None).decode(adapted)
    batch, paths = decoded.batch, decoded.paths
    firsts: dict[tuple[int, str], int] = {}
    for path, u in enumerate(paths.utterance.tolist()):
        if decoded.is_accepted(u):
            firsts.setdefault((u, " ".join(first_pass.words(paths, path))), path)
    if not firsts:
        return {}
    paths = paths.take(np.array(list(firsts.values())))
    total = paths.total(weights)
    grammar = weights.scale * paths.grammar + weights.bonus * paths.n_labels
    columns = [total, paths.acoustic, paths.transition, grammar]
    if (independent := independent_scores(model, batch.statics, paths)) is not None:
        columns += [independent, independent - paths.acoustic]
    lists: dict[int, list[Entry]] = {}
    for (u, text), *values in zip(firsts, *(column.tolist() for column in columns)):
        lists.setdefault(u, []).append((text, *values))
    return lists


@singledispatch
def independent_scores(model: Model, statics: Ragged, paths: Paths) -> np.ndarray | None:
    """Return each path's acoustic score before Z(s) divides it, or None if there is no Z(s)."""
    return None


@independent_scores.register
def _(model: ProductModel, statics: Ragged, paths: Paths) -> np.ndarray:
    components = model.hmm.components(statics, paths.utterance, paths.states)
    return np.array([
        model.independent(statics[u], chosen) + model.log_weights[chosen].sum()
        for u, chosen in zip(paths.utterance, components)
    ])  # fmt: skip


def records(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """Return one utterance's entries with their names, and their ranks from 1."""
    return [{"rank": rank, **dict(zip(_FIELDS, each))} for rank, each in enumerate(entries, 1)]


def json_line(record: Mapping[str, Any]) -> str:
    """JSON has no infinity, so the score of a path that a model rules out is written as null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return json.dumps(finite, ensure_ascii=False) + "\n"
