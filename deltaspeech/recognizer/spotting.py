"""A Viterbi search for a transcript that may leave out some speech, and may hold words never said.

At each boundary between words the path may pause, or enter a gap. A gap absorbs any frames and
skips any words, for a cost at each of its ends. Scores are relative to those of the gap, which
are therefore 0: a path in a gap keeps its score, is never pruned, and can take the text up again
however much later. The words themselves are searched in a band, which follows the best path and
is probed widely while there is none. Probes are spaced in proportion to their width, so time and
memory are linear in the length even if nothing matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import kernel

# In nodes: the band around the best path's place at the start of a block, and while it is lost.
_BEHIND, _AHEAD, _WIDE = 100, 1200, 200_000
_WIDE_STEP_FRAMES = 100
_PROBE_NODES = 4000  # the mean number that wide probes search for each block
_BEAM = 150.0  # more than a few words can gain by chance in speech that has no text
_PROGRESS = 0.06  # the gain in the best score for each frame, below which the path is lost
_NONE = -1


class Text(NamedTuple):
    """A chain of nodes for each pronunciation of each word. A node scores its better column."""

    first_way: np.ndarray  # (words + 1,)
    first_node: np.ndarray  # (pronunciations + 1,)
    columns: np.ndarray  # (nodes, 2) unsigned

    def part(self, low: int, high: int) -> Text:
        return self._replace(first_way=self.first_way[low : high + 1])


class Block(NamedTuple):
    """Some ten seconds of scores, relative to a gap's."""

    scores: np.ndarray  # (T, columns)
    pause: np.ndarray  # (T,)
    edge: np.ndarray  # (T,) the cost of entering or leaving a gap after each frame


class _Tokens(NamedTuple):
    """Scores, each with the last word on its path as a row of the history."""

    node: np.ndarray
    node_past: np.ndarray  # that row times 2^32, plus the frame at which the node's word began
    between: np.ndarray  # at the boundary before each word, and after the last
    between_past: np.ndarray
    gap: np.ndarray  # in a gap at each boundary
    gap_past: np.ndarray


@dataclass(frozen=True)
class _Search:
    """The state between two blocks. It has tokens only near its good paths.

    They are those of the last block's `nodes`, and of the `boundaries` that a wide band may reach.
    """

    text: Text
    starts: np.ndarray  # (words + 1,) the first node of each word
    edge: float  # the cost of a gap's end that is also an end of the audio
    tokens: _Tokens
    nodes: range
    boundaries: range
    history: tuple[np.ndarray, ...] = ()  # rows of (word, first frame, frame after, earlier row)
    n_rows: int = 0
    frame: int = 0

    @classmethod
    def start(cls, text: Text, edge: float) -> _Search:
        """Before the first frame, a path is at the first boundary, or has skipped to another."""
        size = len(text.first_way)
        tokens = _Tokens(
            np.zeros(0), np.zeros(0, np.int64),
            np.r_[0.0, np.full(size - 1, -2 * edge)], np.full(size, _NONE),
            np.full(size, -edge), np.full(size, _NONE),
        )  # fmt: skip
        return cls(text, text.first_node[text.first_way], edge, tokens, range(0), range(size))

    @property
    def best(self) -> float:
        return float(self.tokens.gap.max())

    def place(self, beam: float = 0.0) -> int:
        """The first node that a path has reached with a score so close to the best."""
        return int(self.starts[self.boundaries[(self.tokens.gap >= self.best - beam).argmax()]])

    def band(self, behind: int, ahead: int) -> tuple[int, int]:
        """The range of words within so many nodes of the good paths."""
        ends = [self.place(_BEAM) - behind, self.place() + ahead]
        low, high = np.searchsorted(self.starts[:-1], ends)
        return int(low), int(high)

    def after(self, block: Block, low: int, high: int) -> _Search:
        """The search one block later, in the band of words low:high."""
        first, last = self.band(_WIDE, _WIDE)
        nodes, boundaries = range(*self.starts[[low, high]]), range(first, last + 1)
        spans = 2 * [(self.nodes, nodes)] + 4 * [(self.boundaries, boundaries)]
        fresh = -np.inf, _NONE, -np.inf, _NONE, -self.edge, _NONE
        tokens = _Tokens(*map(_moved, self.tokens, spans, fresh))
        low, high = low - first, high - first
        tokens.between[:low] = tokens.between[high + 1 :] = -np.inf
        text = self.text.part(first, last)
        rows = _advance(text, block, tokens, low, high, self.frame, self.n_rows)
        rows = _without_dead(rows, self.n_rows, tokens) + [first, 0, 0, 0]
        return replace(
            self, tokens=tokens, nodes=nodes, boundaries=boundaries, history=(*self.history, rows),
            n_rows=self.n_rows + len(rows), frame=self.frame + len(block.pause),
        )  # fmt: skip

    def best_path(self) -> tuple[np.ndarray, float]:
        """The result of `spot`. A path ends at the last boundary, or in a gap anywhere."""
        tokens, history, rows = self.tokens, np.concatenate(self.history), []
        score, row = self.best - self.edge, tokens.gap_past[tokens.gap.argmax()]
        if self.boundaries.stop == len(self.starts) and tokens.between[-1] >= score:
            score, row = tokens.between[-1], tokens.between_past[-1]
        while row != _NONE:
            rows.append(row)
            row = history[row, 3]
        return history[rows[::-1], :3], score


def spot(
    text: Text, blocks: Sequence[Block], edge: float, min_gain: float = 0.0
) -> tuple[np.ndarray, float]:
    """A row of (word, first frame, frame after) for each word that is spoken, and the path's score.

    `edge` is the cost of a gap's end that is also an end of the audio. The path counts as lost in a
    block where it gains less than `min_gain` for each frame, as chance matches do.
    """
    min_gain = max(_PROGRESS, min_gain)
    word_count = len(text.first_way) - 1
    search = checkpoint = _Search.start(text, edge)
    checkpoint_index = next_probe = 0  # a successful probe repeats the blocks from the checkpoint
    for index, block in enumerate(blocks):
        before = search
        low, high = before.band(_BEHIND, _AHEAD)
        search = before.after(block, low, high)
        has_capacity = high == word_count or search.band(0, _BEHIND)[1] < high
        is_last = index == len(blocks) - 1
        if high - low == word_count or (
            has_capacity and _gains(before, search, min_gain) and not is_last
        ):
            checkpoint, checkpoint_index, next_probe = before, index, 0
        elif index >= next_probe or is_last:
            probe = _advance_widely(before, block)
            next_probe = index + len(probe.nodes) // _PROBE_NODES
            if probe.best > search.best:
                search = checkpoint
                for earlier in range(checkpoint_index, index + 1):
                    search = _advance_widely(search, blocks[earlier])
                next_probe *= not _gains(before, probe, min_gain)
            checkpoint, checkpoint_index = search, index + 1
    return search.best_path()


def score_prefix(text: Text, scores: np.ndarray, pause: np.ndarray) -> float:
    """Return the score of the best path without gaps through any number of the first words.

    `scores` is (T, columns), and `pause` is (T,).
    """
    block = Block(scores, pause, np.full(len(pause), np.inf))
    search = _Search.start(text, np.inf).after(block, 0, len(text.first_way) - 1)
    return float(max(search.tokens.between.max(), search.tokens.node.max()))


def _moved(values: np.ndarray, spans: tuple[range, range], fresh: float) -> np.ndarray:
    """From the values of one span, make those of another, with `fresh` where it has new places."""
    old, new = spans
    moved = np.full(len(new), fresh, values.dtype)
    if (low := max(old.start, new.start)) < (high := min(old.stop, new.stop)):
        moved[low - new.start : high - new.start] = values[low - old.start : high - old.start]
    return moved


def _without_dead(rows: np.ndarray, n_rows: int, tokens: _Tokens) -> np.ndarray:
    """Keep the new rows that are on some token's path, and give the tokens their new numbers."""
    holders = (tokens.node_past, 32), (tokens.between_past, 0), (tokens.gap_past, 0)
    heads = [(pasts >> shift) - n_rows for pasts, shift in holders]
    earlier = rows[:, 3] - n_rows
    kept = _on_paths(earlier, np.concatenate(heads))
    dropped = np.append(0, np.cumsum(~kept))  # for row -1 and each after it
    for (pasts, shift), head in zip(holders, heads):
        pasts -= dropped[np.maximum(head + 1, 0)] << shift
    rows[:, 3] -= dropped[np.maximum(earlier + 1, 0)]
    return rows[kept]


def _gains(before: _Search, after: _Search, min_gain: float) -> bool:
    return after.best - before.best > min_gain * (after.frame - before.frame)


def _advance_widely(search: _Search, block: Block) -> _Search:
    """Search the wide band in short steps, after each of which the dead history is dropped."""
    for start in range(0, len(block.pause), _WIDE_STEP_FRAMES):
        step = Block(*(values[start : start + _WIDE_STEP_FRAMES] for values in block))
        search = search.after(step, *search.band(_WIDE, _WIDE))
    return search


@kernel
def _advance(
    text: Text, block: Block, tokens: _Tokens, low: int, high: int, frame: int, n_rows: int
) -> np.ndarray:
    """Pass the tokens of words low:high through a block. Returns the history's new rows."""
    node, node_past, between, between_past, gap, gap_past = tokens
    first_way, first_node, columns = text
    origin = first_node[first_way[low]]
    rows = [(0, 0, 0, _NONE)]  # on no path: it only gives the list its type
    for t in range(len(block.pause)):
        scores, pause, edge = block.scores[t], block.pause[t], block.edge[t]
        ended, ended_past = -np.inf, 0
        for word in range(low, high + 1):
            entering, entering_past = between[word], (between_past[word] << 32) + frame + t
            if word > low and gap[word - 1] > gap[word]:
                gap[word], gap_past[word] = gap[word - 1], gap_past[word - 1]
            between[word] += pause
            if gap[word] - edge > between[word]:
                between[word], between_past[word] = gap[word] - edge, gap_past[word]
            if ended > between[word]:
                between[word], between_past[word] = ended, n_rows + len(rows)
                rows.append((word - 1, ended_past & 0xFFFFFFFF, frame + t + 1, ended_past >> 32))
            if between[word] - edge > gap[word]:
                gap[word], gap_past[word] = between[word] - edge, between_past[word]
            ended = -np.inf
            for way in range(first_way[word], first_way[word + (word < high)]):
                earlier, earlier_past, score, past = entering, entering_past, -np.inf, 0
                for n in range(first_node[way], first_node[way + 1]):
                    own = np.uint64(n - origin)  # Unsigned indices need no test for negative ones.
                    stayed, stayed_past = node[own], node_past[own]
                    one, other = columns[np.uint64(n), 0], columns[np.uint64(n), 1]
                    score = max(earlier, stayed) + max(scores[one], scores[other])
                    past = stayed_past + (earlier > stayed) * (earlier_past - stayed_past)
                    node[own], node_past[own] = score, past
                    earlier, earlier_past = stayed, stayed_past
                if score > ended:
                    ended, ended_past = score, past
    return np.array(rows)


@kernel
def _on_paths(earlier: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Which rows can be reached from the heads. A negative row is of an earlier block."""
    reached = np.zeros(len(earlier), np.bool_)
    for row in heads:
        while row >= 0 and not reached[row]:
            reached[row], row = True, earlier[row]
    return reached
