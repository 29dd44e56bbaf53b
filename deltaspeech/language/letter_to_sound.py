"""Letter-to-sound rules learned from a lexicon: a joint-sequence n-gram model (Bisani and Ney).

A graphone is one letter with the phones that it stands for, which may be none. EM divides each
entry into graphones, a Kneser-Ney n-gram is estimated over them, and a new word gets the phones of
the likeliest graphone sequence that spells it.
"""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deltaspeech.language.kneser_ney import EDGE, TokenModel, follow, kneser_ney
from deltaspeech.language.letters import split_code_points
from deltaspeech.language.lexicon import spell
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged, offsets_of

_FEWEST_ENTRIES = 50
_MOST_GRAPHONES = 10**7  # that EM could consider; a script of thousands of signs has more
_LONGEST_WORD = 60  # letters
_ITERATIONS = 6
_ORDER = 7
_BEAM = 12  # hypotheses after each letter


@dataclass(frozen=True)
class LetterToSound:
    """Letter l has the graphones first[l]:first[l + 1]. Phones are any integers from 0."""

    letters: dict[str, int]
    first: np.ndarray
    phones: Sequence[tuple[int, ...]]  # of each graphone
    model: TokenModel

    @classmethod
    def learn(cls, words: Sequence[str], phones: Ragged) -> LetterToSound | None:
        """Learn from each word's phones. Too few words, or words that are units, teach nothing."""
        spellings = [spell(word, split_code_points) for word in words]
        kept = [n for n, each in enumerate(spellings) if _can_be_read(each)]
        phones = phones.take(np.array(kept, np.int64))
        if np.count_nonzero(phones.lengths > 1) < _FEWEST_ENTRIES:
            return None
        alphabet, spelt = np.unique([c for n in kept for c in spellings[n]], return_inverse=True)
        spelling = Ragged(spelt, offsets_of([len(spellings[n]) for n in kept]))
        longest = min(max(math.ceil(2 * len(phones.values) / len(spelt)), 2), 4)
        chunk, chunks = _chunks(phones.values, longest)
        if len(alphabet) * len(chunks) > _MOST_GRAPHONES:
            return None
        table = np.tile([0.2 ** abs(len(each) - 1) for each in chunks], (len(alphabet), 1))
        for _ in range(_ITERATIONS):
            counts, chosen = _divide(spelt, spelling.offsets, chunk, phones.offsets, table)
            table = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
        divided = np.flatnonzero(chosen[spelling.offsets[:-1]] >= 0)
        if len(divided) < _FEWEST_ENTRIES:
            return None
        pairs = spelling.like(spelt * len(chunks) + chosen).take(divided)
        graphones, token = np.unique(pairs.values, return_inverse=True)
        letter, sound = np.divmod(graphones, len(chunks))
        return cls(
            {str(alphabet[n]): int(n) for n in np.unique(letter)},
            1 + np.searchsorted(letter, np.arange(len(alphabet) + 1)),
            [(), *(chunks[n] for n in sound)],
            kneser_ney(pairs.like(1 + token), _ORDER),
        )

    def pronounce(self, word: str) -> tuple[int, ...]:
        """Return the likeliest phones, or none if the word has digits or unseen letters.

        An unseen letter with an accent is read as the letter without it.
        """
        known = self.letters
        spelling = spell(word, split_code_points)
        letters = [c if c in known else unicodedata.normalize("NFKD", c)[0] for c in spelling]
        if not (_can_be_read(letters) and all(c in known for c in letters)):
            return ()
        tokens = _likeliest(self.model, self.first, np.array([known[c] for c in letters]))
        return tuple(phone for token in tokens for phone in self.phones[token])


def _can_be_read(letters: Sequence[str]) -> bool:
    return 0 < len(letters) <= _LONGEST_WORD and not any(map(str.isdigit, letters))


def _chunks(phones: np.ndarray, longest: int) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """Number the runs of phones. Entry [k, i] is for the k phones that start at place i."""
    size = int(phones.max()) + 1
    number = np.zeros((longest + 1, len(phones) + 1), np.int64)
    runs: list[tuple[int, ...]] = [()]
    for k in range(1, longest + 1):
        count = len(phones) - k + 1
        keys, run = np.unique(number[k - 1, :count] * size + phones[k - 1 :], return_inverse=True)
        number[k, :count] = len(runs) + run
        runs += [(*runs[key // size], key % size) for key in keys.tolist()]
    return number, runs


@kernel
def _divide(
    letters: np.ndarray, letter_offsets: np.ndarray, chunk: np.ndarray, phone_offsets: np.ndarray,
    table: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Do the E-step for table[letter, chunk] = P(chunk | letter), by forward-backward.

    With the expected counts comes each letter's chunk, or -1 in a word that cannot be divided.
    """
    counts, chosen, longest = np.zeros(table.shape), np.full(len(letters), -1), len(chunk) - 1
    alpha = np.empty((_LONGEST_WORD + 1, longest * _LONGEST_WORD + 1))
    beta = np.empty(alpha.shape)
    for word in range(len(letter_offsets) - 1):
        low, base = letter_offsets[word], phone_offsets[word]
        n, m = letter_offsets[word + 1] - low, phone_offsets[word + 1] - base
        if m > longest * n:
            continue
        for i in range(n + 1):
            for j in range(m + 1):
                total = 1.0 if i + j == 0 else 0.0
                for k in range(min(longest, j) + 1 if i else 0):
                    total += (
                        alpha[i - 1, j - k] * table[letters[low + i - 1], chunk[k, base + j - k]]
                    )
                alpha[i, j], beta[i, j] = total, 0.0
        if alpha[n, m] < 1e-250:
            continue
        beta[n, m], place = 1 / alpha[n, m], m
        for i in range(n, 0, -1):
            letter, best, length = letters[low + i - 1], 0.0, 0
            for j in range(m + 1):
                for k in range(min(longest, j) + 1):
                    run = chunk[k, base + j - k]
                    onward = table[letter, run] * beta[i, j]
                    beta[i - 1, j - k] += onward
                    flow = alpha[i - 1, j - k] * onward
                    counts[letter, run] += flow
                    # The margin always gives a doubled letter's phone to the first of the two.
                    if j == place and flow > 1.1 * best:
                        best, length = flow, k
            place -= length
            chosen[low + i - 1] = chunk[length, base + place]
    return counts, chosen


@kernel
def _likeliest(model: TokenModel, first: np.ndarray, letters: np.ndarray) -> np.ndarray:
    """Choose a graphone for each letter, by beam search."""
    n = len(letters)
    score, node = np.full((n + 2, _BEAM), -np.inf), np.ones((n + 2, _BEAM), np.int64)
    parent, taken = np.zeros((n + 2, _BEAM), np.int64), np.zeros((n + 2, _BEAM), np.int64)
    score[0, 0] = 0.0
    for i in range(1, n + 2):
        low, high = (first[letters[i - 1]], first[letters[i - 1] + 1]) if i <= n else (EDGE, 1)
        for old in range(_BEAM):
            for token in range(low, high if score[i - 1, old] > -np.inf else low):
                after, weight = follow(model, node[i - 1, old], token)
                slot = 0  # the hypothesis with the same future, or else the worst
                for other in range(_BEAM):
                    if i > n or node[i, other] == after:
                        slot = other
                        break
                    if score[i, other] < score[i, slot]:
                        slot = other
                if score[i - 1, old] + weight > score[i, slot]:
                    score[i, slot], node[i, slot] = score[i - 1, old] + weight, after
                    parent[i, slot], taken[i, slot] = old, token
    tokens, slot = np.empty(n, np.int64), parent[n + 1, 0]
    for i in range(n, 0, -1):
        tokens[i - 1], slot = taken[i, slot], parent[i, slot]
    return tokens
