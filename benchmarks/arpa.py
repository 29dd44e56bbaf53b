"""Writing ARPA language models for the benchmarks, from transcripts or from random text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def write_arpa(
    path: Path, words: Sequence[str], sentences: Sequence[Sequence[int]], order: int,
    most: int = 2**62,
) -> int:  # fmt: skip
    """Write a Witten-Bell model of sentences of word numbers, and return how many n-grams it has.

    Unigrams are interpolated with a uniform distribution, so every word can be recognised. N-grams
    beyond the `most` are left out, from the end of the highest order.
    """
    names = [*words, "</s>", "<s>"]
    size, start = len(names), len(names) - 1
    text = np.concatenate([[start, *each, start - 1] for each in sentences])
    counts = np.bincount(text, minlength=size)
    counts = counts + np.count_nonzero(counts) / size
    probability, grams, n_grams = counts / counts[:-1].sum(), names, []
    probability[start] = 1e-99
    gram, at, sections = text.copy(), np.arange(len(text)), []  # `gram` ends at each place
    for n in range(1, order + 1):
        at = at[text[at] != start - 1] + 1 if n < order else at[:0]
        keys, one, which, counts = np.unique(gram[at - 1] * size + text[at], True, True, True)
        history, word = np.divmod(keys, size)
        kinds = np.bincount(history, minlength=len(grams)).clip(1)
        total = np.bincount(history, counts, len(grams)) + kinds
        n_grams.append(min(len(grams), most - sum(n_grams)))
        back_off = np.log10(kinds / total).tolist()
        logs = np.log10(probability).tolist(), grams[: n_grams[-1]], back_off
        line = "{:.4f}\t{}\t{:.4f}\n" if n < order else "{:.4f}\t{}\n"
        sections.append(f"\n\\{n}-grams:\n" + "".join(map(line.format, *logs)))
        probability = (counts + kinds[history] * probability[gram[at[one]]]) / total[history]
        grams = [f"{grams[h]} {names[w]}" for h, w in zip(history.tolist(), word.tolist())]
        gram[at] = which
    header = "".join(f"ngram {n}={count}\n" for n, count in enumerate(n_grams, 1))
    path.write_text("".join(["\\data\\\n", header, *sections, "\n\\end\\\n"]))
    return sum(n_grams)


def random_sentences(n_words: int, n_tokens: int, exponent: float) -> np.ndarray:
    """Draw sentences of 20 words, where word r has a probability proportional to r ** -exponent."""
    weights = np.arange(1, n_words + 1) ** -float(exponent)
    return np.random.default_rng(0).choice(n_words, (n_tokens // 20, 20), p=weights / weights.sum())
