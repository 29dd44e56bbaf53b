"""Cutting a corpus into parts to train on and parts to score.

Identical recordings, and stretches that overlap in one recording, never lie on both sides. A split
depends on the seed and on the utterances, not on their order.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.duplicates import sharing_audio
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.runtime.progress import log

Split = tuple[Corpus, Corpus]
Group = list[Utterance]


def hold_out(corpus: Corpus, fraction: float, seed: int = 0) -> Split:
    """Split into (rest, held), with about `fraction` held and every word still in the rest.

    Whole speakers are held if there are at least three; otherwise each transcript gives its share.
    `held` is empty only when no utterance can be spared.
    """
    if not 0 < fraction < 1:
        raise InputError(f"the fraction to hold out must lie between 0 and 1, not {fraction}")
    copies, target = _inseparable(corpus), fraction * len(corpus)
    remaining = _count_words(corpus)
    held: set[str] = set()

    def hold(group: Group) -> None:
        words = _count_words(group)
        if len(held) + len(group) < len(corpus) and all(remaining[w] > words[w] for w in words):
            remaining.subtract(words)
            held.update(each.id for each in group)

    if len(corpus.speakers) >= 3:
        for group in _speaker_groups(copies, seed):
            if not held or len(held) + len(group) / 2 < target:
                hold(group)
    if not held:
        due = 0.5
        for group in _stratified(copies, seed):
            due += fraction * len(group)
            if len(held) + 1 <= due:
                hold(group)
        for group in copies:
            if not held:
                hold(group)
    return _cut(corpus, held)


def folds(corpus: Corpus, k: int, seed: int = 0) -> list[Split]:
    """Return k pairs (train, test) that test each utterance once.

    Folds are whole speakers if all utterances have one, there are at least k, and no word belongs
    to one fold alone that several recordings have. Otherwise each transcript is dealt out evenly.
    """
    copies = _inseparable(corpus)
    if not 2 <= k <= len(copies):
        raise InputError(
            f"{corpus.name or 'the corpus'}: cannot make {k} folds; "
            f"there must be at least 2, and at most one for each of its {len(copies)} recordings"
        )
    speakers = _speaker_groups(copies, seed)
    if len(speakers) >= k and all(each.speaker is not None for each in corpus):
        parts = _deal(sorted(speakers, key=len, reverse=True), k)
        totals = _count_words(corpus)
        if not any(1 < n == totals[w] for part in parts for w, n in _count_words(part).items()):
            return [_cut(corpus, {each.id for each in part}) for part in parts]
    return [_cut(corpus, {each.id for each in p}) for p in _deal(_stratified(copies, seed), k)]


def by_speaker(corpus: Corpus) -> list[Split]:
    """Leave one speaker out: a pair (train, test) for each of `corpus.speakers`, in that order."""
    name = corpus.name or "the corpus"
    if unlabelled := [each.id for each in corpus if each.speaker is None]:
        raise InputError(
            f"{name}: {len(unlabelled)} utterances, such as {unlabelled[0]}, have no speaker"
        )
    if len(corpus.speakers) < 2:
        raise InputError(f"{name}: leaving one speaker out takes at least two speakers")
    groups, splits = [[corpus[n] for n in group] for group in sharing_audio(corpus)], []
    for speaker in corpus.speakers:
        barred = {
            e.id for group in groups if any(e.speaker == speaker for e in group) for e in group
        }
        test = Corpus([each for each in corpus if each.speaker == speaker], corpus.name)
        if extra := len(barred) - len(test):
            log.warning(
                f"{name}: {extra} copies of {speaker}'s recordings, or stretches that overlap "
                "them, are left out of training"
            )
        splits.append((_cut(corpus, barred)[0], test))
    return splits


def share(corpus: Corpus, fraction: float, seed: int = 0) -> Corpus:
    """Return a random `fraction` of the utterances, to which each transcript gives its share.

    With one seed, a smaller share lies within a larger.
    """
    if not (count := round(fraction * len(corpus))):
        raise InputError(f"train_fraction={fraction:g} leaves none of the {len(corpus)} utterances")
    draws, alike = random.Random(seed), defaultdict(list)
    for each in draws.sample(sorted(corpus, key=lambda each: each.id), len(corpus)):
        alike[each.words].append(each.id)
    places = sorted(
        ((rank + draws.random()) / len(ids), name)
        for ids in alike.values()
        for rank, name in enumerate(ids)
    )
    return _cut(corpus, {name for _, name in places[:count]})[1]


def _inseparable(corpus: Corpus) -> list[Group]:
    """Group the utterances that share audio, directly or through others, in order of id."""
    ordered = sorted(corpus, key=lambda each: each.id)
    group_of = [[n] for n in range(len(ordered))]
    for first, *others in sharing_audio(ordered):
        for other in others:
            small, large = sorted((group_of[first], group_of[other]), key=len)
            if small is not large:
                large += small
                for n in small:
                    group_of[n] = large
    groups = {id(group): group for group in group_of}.values()
    return [[ordered[n] for n in sorted(group)] for group in groups]


def _speaker_groups(copies: list[Group], seed: int) -> list[Group]:
    """Merge the groups by speaker, in random order. A mixed group goes to its first speaker."""
    groups: dict[str, Group] = defaultdict(list)
    for group in copies:
        if labels := [each.speaker for each in group if each.speaker is not None]:
            groups[labels[0]] += group
    return random.Random(seed).sample(list(groups.values()), len(groups))


def _stratified(copies: list[Group], seed: int) -> list[Group]:
    """Shuffle with equal transcripts adjacent, so that every n-th group is a fair sample."""
    shuffled = random.Random(seed).sample(copies, len(copies))
    rank = {group[0].words: place for place, group in enumerate(shuffled)}
    return sorted(shuffled, key=lambda group: rank[group[0].words])


def _deal(groups: list[Group], k: int) -> list[Group]:
    parts: list[Group] = [[] for _ in range(k)]
    for group in groups:
        min(parts, key=len).extend(group)
    return parts


def _count_words(utterances: Iterable[Utterance]) -> Counter[str]:
    return Counter(word for each in utterances for word in each.words)


def _cut(corpus: Corpus, held: set[str]) -> Split:
    return corpus.filter(lambda e: e.id not in held), corpus.filter(lambda e: e.id in held)
