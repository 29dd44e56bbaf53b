"""Choosing the grammar weight and the word bonus on development data, alike for every system.

A system searches once and keeps its `alternatives`. These are ranked again at the points of a grid
of weights, and the point with the fewest errors wins. Only if that lies far from the weights of the
search does the system search again, from there.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from deltaspeech.acoustic.protocol import Model, NBest, PathModel
from deltaspeech.language.edits import count_errors
from deltaspeech.recognizer.decoding import path_errors, spoken
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import Paths, Weights
from deltaspeech.trellis.lattices import Lattices

_SCALE_STEP = 1.3  # a factor
_BONUS_STEP = 0.7  # times the scale
_MOST_STEPS = 4  # either way, from one search
_TRUSTED_STEPS = 2  # further out, a search has pruned too many of the paths that would win
_MOST_SEARCHES = 4
_CAUTION = 0.004  # the share of errors that a first step must save; further ones must save more
_REACHES = 0.5, 1.0  # the shares of the first pass's lattices that a path model may search
_PLAUSIBLE = 4.0  # the factor by which a sound `grammar_scale` may differ from the measured one
_DELAY = 4  # frames by which a path is made wrong, to measure that

Point = tuple[int, int]
Pool = tuple[list[tuple[str, ...]], Lattices | Paths]  # a shard's transcripts and alternatives


def weights_at(start: Weights, point: Point, bonus: float | None = None) -> Weights:
    """The weights so many steps of the scale and of the bonus from `start`, or with this bonus."""
    scale = start.scale * _SCALE_STEP ** point[0]
    if bonus is None:
        bonus = scale * (start.bonus / start.scale + _BONUS_STEP * point[1])
    return start._replace(scale=scale, bonus=bonus)


def descend(errors: Callable[[Point], float]) -> Point:
    """From (0, 0), step to the best neighbour on the grid while that clearly lowers the errors."""
    cost, best = cache(lambda p: errors(p) * (1 + _CAUTION * (p[0] ** 2 + p[1] ** 2))), (0, 0)
    while True:
        near = [(best[0] + i, best[1] + j) for i in (0, -1, 1) for j in (0, -1, 1)]
        point = min((each for each in near if max(map(abs, each)) <= _MOST_STEPS), key=cost)
        if point == best:
            return best
        best = point


def smoothed(errors: Callable[[Point], int]) -> Callable[[Point], float]:
    """Error counts are noisy, so a point is judged with the eight around it."""
    near = -1, 0, 1
    return lambda p: sum(
        errors((p[0] + i, p[1] + j)) / 2 ** (i * i + j * j) for i in near for j in near
    )


def choose_weights(
    dev: Shards[AdaptedClips], first_pass: FirstPass, model: Model, bonus: float | None = None
) -> tuple[Weights, tuple[int, int]]:
    """The weights at which a model makes the fewest errors, and its (errors, tokens) there.

    A given `bonus` is kept.
    """
    weights = weights_at(first_pass.weights.times(_scale(dev, first_pass, model)), (0, 0), bonus)
    tokens, found = dev.sum(_tokens, first_pass), []
    for reach in _REACHES if isinstance(model, PathModel) else [weights.reach]:
        weights = weights._replace(reach=reach)
        for _ in range(_MOST_SEARCHES):
            pools = dev.derive(_pool, first_pass, model, weights)
            grid = partial(weights_at, weights, bonus=bonus)
            point, errors = _best_point(pools, first_pass, grid)
            weights = grid(point)
            if max(map(abs, point)) <= _TRUSTED_STEPS:
                break
        found.append((weights, (errors, tokens)))
    return min(found, key=lambda each: each[1])


def choose_values(dev: Shards[AdaptedClips], first_pass: FirstPass, model: Model) -> Any:
    """Whatever else a model chooses for itself, from the first pass's N-best lists."""
    return model.choose(dev.derive(_n_best_lists, first_pass), first_pass.weights)


def _scale(dev: Shards[AdaptedClips], first_pass: FirstPass, model: Model) -> float:
    """The model's `grammar_scale`, unless its scores are plainly on another scale.

    That is measured by how much more it loses than the first pass when the best paths run late.
    """
    if model.combinable and model is not first_pass.hmm:
        own, usual = next(dev.map(_losses, first_pass, model))
        ratio = own / usual if 0 < own < np.inf and usual > 0 else model.grammar_scale
        if not 1 / _PLAUSIBLE < ratio / model.grammar_scale < _PLAUSIBLE:
            return ratio
    return model.grammar_scale


def _losses(dev: AdaptedClips, first_pass: FirstPass, model: Model) -> tuple[float, ...]:
    paths = dev.paths
    if paths is None:
        paths = n_best(
            first_pass.decoder.lattices(first_pass.free(dev), 0.0), 1, first_pass.weights
        )
    states = paths.states
    delayed = np.maximum(np.arange(len(states.values)) - _DELAY, states.offsets[states.owners])
    late = replace(paths, states=states.like(states.values[delayed]))
    return tuple(
        float((each.path_scores(dev.statics, paths) - each.path_scores(dev.statics, late)).sum())
        for each in (model, first_pass.hmm)
    )


def _best_point(
    pools: Shards[Pool], first_pass: FirstPass, grid: Callable[[Point], Weights]
) -> tuple[Point, int]:
    errors = cache(lambda weights: pools.sum(_errors, first_pass, weights))
    point = descend(smoothed(lambda each: errors(grid(each))))
    return point, errors(grid(point))


def _pool(dev: AdaptedClips, first_pass: FirstPass, model: Model, weights: Weights) -> Pool:
    found = model.alternatives(first_pass.free(dev), first_pass.decoder, weights)
    return _references(dev, first_pass), found


def _errors(pool: Pool, first_pass: FirstPass, weights: Weights) -> int:
    """Every word of an utterance without a path counts as deleted."""
    references, found = pool
    best = found.ranked(weights).firsts() if isinstance(found, Paths) else n_best(found, 1, weights)
    heard = {u: first_pass.words(best, path) for path, u in enumerate(best.utterance.tolist())}
    return sum(
        count_errors(reference, first_pass.split_tokens(heard.get(u, ())))
        for u, reference in enumerate(references)
    )


def _tokens(dev: AdaptedClips, first_pass: FirstPass) -> int:
    return sum(map(len, _references(dev, first_pass)))


def _references(dev: AdaptedClips, first_pass: FirstPass) -> list[tuple[str, ...]]:
    transcripts = (spoken(utterance, first_pass.lexicon) for utterance in dev.clips.utterances)
    return list(map(first_pass.split_tokens, transcripts))


def _n_best_lists(dev: AdaptedClips, first_pass: FirstPass) -> NBest:
    options, weights = first_pass.search, first_pass.weights
    found = first_pass.decoder.lattices(first_pass.free(dev), options.margin * weights.scale)
    paths = n_best(found, options.candidates, weights)
    return NBest(dev.statics, paths, path_errors(dev.clips, first_pass, paths))
