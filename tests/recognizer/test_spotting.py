import itertools

import numpy as np
import pytest

from deltaspeech.recognizer import spotting
from deltaspeech.recognizer.spotting import Block, Text, spot
from deltaspeech.runtime.ragged import offsets_of


def text_of(words):
    """Each word is a list of pronunciations, and each of those a list of columns."""
    ways = [way for word in words for way in word]
    columns = np.repeat(np.concatenate(ways)[:, None], 2, 1).astype(np.uint32)
    return Text(offsets_of([*map(len, words)]), offsets_of([*map(len, ways)]), columns)


def blocks_of(scores, pause, edge, size):
    parts = [slice(start, start + size) for start in range(0, len(scores), size)]
    scores, pause = scores.astype(np.float32), pause.astype(np.float32)
    return [Block(scores[part], pause[part], edge[part]) for part in parts]


def best_by_enumeration(words, scores, pause, edge):
    """Every choice of spoken words, of their frames, and of each frame's node."""

    def word_score(word, low, high):
        paths = (
            np.repeat(way, np.diff([low, *cuts, high]))
            for way in word
            for cuts in itertools.combinations(range(low + 1, high), len(way) - 1)
        )
        return max((scores[np.arange(low, high), path].sum() for path in paths), default=-np.inf)

    def between(skips, low, high):
        return max(-2 * edge, -np.inf if skips else pause[low:high].sum())

    def rest(first, frame):
        options = [(between(first < len(words), frame, len(scores)), [])]
        for n in range(first, len(words)):
            for low, high in itertools.combinations(range(frame, len(scores) + 1), 2):
                if low == frame > 0 and n > first:
                    continue  # A gap between words lasts at least a frame.
                score, rows = rest(n + 1, high)
                score += between(n > first, frame, low) + word_score(words[n], low, high)
                options.append((score, [[n, low, high], *rows]))
        return max(options)

    return rest(0, 0)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_the_best_of_all_paths(seed):
    rng, words = np.random.default_rng(seed), [[[0, 1]], [[2], [3, 0]], [[1, 3]]]
    scores, pause = rng.normal(0, 3, (8, 4)), -rng.exponential(2, 8)
    spoken, score = spot(text_of(words), blocks_of(scores, pause, np.full(8, 1.0), 3), 1.0)
    wanted, rows = best_by_enumeration(words, scores, pause, 1.0)
    assert score == pytest.approx(wanted, abs=1e-4) and spoken.tolist() == rows


def test_the_band_finds_the_text_again_after_a_skip_far_beyond_it(monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.integers(30, size=(3000, 1, 4))
    said = np.r_[200:300, 2500:2900]
    columns = np.insert(np.repeat(words[said].ravel(), 2), 800, rng.integers(30, size=700))
    scores = np.where(np.arange(30) == columns[:, None], 3.0, -12.0)
    widths, after = [], spotting._Search.after

    def counting(self, block, low, high):
        widths.append(high - low)
        return after(self, block, low, high)

    monkeypatch.setattr(spotting._Search, "after", counting)
    pause, edge = np.full(len(scores), -10.0), np.full(len(scores), 30.0)
    spoken, _ = spot(text_of(words), blocks_of(scores, pause, edge, 200), 30.0)
    assert spoken[:, 0].tolist() == said.tolist()
    assert np.median(widths) < 500


def test_tokens_are_held_only_near_the_path_so_time_is_linear_in_the_length(monkeypatch):
    words = np.random.default_rng(0).integers(30, size=(3000, 1, 4))
    said = np.r_[:1000, 1400:3000]
    scores = np.where(np.arange(30) == np.repeat(words[said].ravel(), 2)[:, None], 3.0, -12.0)
    sizes, advance = [], spotting._advance

    def counting(text, block, tokens, *others):
        sizes.append((len(tokens.node), len(tokens.gap)))
        return advance(text, block, tokens, *others)

    monkeypatch.setattr(spotting, "_advance", counting)
    monkeypatch.setattr(spotting, "_WIDE", 2000)
    pause, edge = np.full(len(scores), -10.0), np.full(len(scores), 30.0)
    spoken, _ = spot(text_of(words), blocks_of(scores, pause, edge, 200), 30.0)
    assert spoken[:, 0].tolist() == said.tolist()
    assert np.median(sizes, 0)[0] < 2000 and np.max(sizes, 0)[1] < 1600


def test_search_cost_is_linear_when_nothing_matches(monkeypatch):
    node_counts, advance = [], spotting._advance

    def count_nodes(text, block, tokens, *arguments):
        node_counts[-1] += len(tokens.node)
        return advance(text, block, tokens, *arguments)

    monkeypatch.setattr(spotting, "_advance", count_nodes)
    for block_count in 50, 200:
        node_counts.append(0)
        words = np.zeros((100 * block_count, 1, 4), int)
        scores = np.full((5 * block_count, 1), -1.0)
        blocks = blocks_of(scores, scores[:, 0], np.full(len(scores), 30.0), 5)
        assert not len(spot(text_of(words), blocks, 30.0)[0])
    assert node_counts[1] < 5 * node_counts[0]


def test_score_prefix_ends_at_best_node_without_skipping():
    scores = np.where(np.eye(4)[[0, 2, 2]], 1.0, -5.0).astype(np.float32)
    pause = np.full(3, -9.0, np.float32)
    assert spotting.score_prefix(text_of([[[0]], [[1]], [[2, 3]]]), scores, pause) == 1 - 5 + 1
