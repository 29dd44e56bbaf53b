"""Word errors: the minimum edit distance between a reference and a hypothesis."""

from collections.abc import Sequence

import kaldialign


def paired(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Return a least-cost alignment, with "" opposite a deleted or inserted word."""
    if tuple(reference) == tuple(hypothesis):
        return list(zip(reference, hypothesis))
    if not reference or not hypothesis:
        return [(word, "") for word in reference] + [("", word) for word in hypothesis]
    return kaldialign.align(list(reference), list(hypothesis), "")


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Count the substitutions, deletions and insertions in that alignment."""
    return sum(said != found for said, found in paired(reference, hypothesis))
