"""What a comparison trains on and what it tests on, with the sentences that say so."""

from collections.abc import Sequence

from deltaspeech.corpus import split as splitting
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.duplicates import count_overlapping
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.corpus.split import Split
from deltaspeech.errors import InputError
from deltaspeech.experiment.grid import Setup
from deltaspeech.frontend.noise import Source
from deltaspeech.training.job import dev_in_training

_TEST_FRACTION = 0.2


def choose_splits(
    train: Corpus, test: Corpus | None, folds: int | str | None, seed: int
) -> tuple[list[Split], str]:
    """The pairs of training and test sets, and a sentence on how they came about."""
    if test is not None:
        if folds is not None:
            raise InputError("give either a test set or a number of folds, not both")
        how = f"Trained on {len(train)} utterances and tested on {len(test)}."
        if copies := count_overlapping(test, train):
            how += f" Of those, {copies} are also in the training set, which flatters every system."
        return [(train, test)], how
    if folds == "speakers":
        splits = splitting.by_speaker(train)
    elif isinstance(folds, str):
        raise InputError(f"folds: expected a number or 'speakers', got {folds!r}")
    elif folds is not None:
        splits = splitting.folds(train, folds, seed)
    else:
        splits = [splitting.hold_out(train, _TEST_FRACTION, seed)]
        if not splits[0][1]:
            raise InputError(
                f"{train.name or 'the corpus'}: too small to spare a test set; give one"
            )
    by = "by speaker" if speakers_seen(splits) is False else "by utterance"
    if folds is None:
        return (
            splits,
            f"Split {by}: {len(splits[0][0])} utterances to train on, {len(splits[0][1])} to test.",
        )
    return splits, f"Cross-validated {by}: {len(train)} utterances in {len(splits)} folds."


def check_dev(dev: Corpus, train: Corpus, splits: Sequence[Split]) -> str:
    """Refuse a development set that overlaps a test set. Return what is to be said of training."""
    if shared := count_overlapping(dev, [each for _, held in splits for each in held]):
        raise InputError(
            f"{dev.name or 'dev'}: {shared} of its {len(dev)} utterances overlap the test set, so "
            "the weights would be chosen on test audio; give other audio, or leave out --dev"
        )
    shared = count_overlapping(dev, train)
    return f" {dev_in_training(shared, dev)}" if shared else ""


def speakers_seen(splits: Sequence[Split]) -> bool | None:
    """Whether any test speaker was trained on, or None if the labels do not tell."""
    if any(set(rest.speakers) & set(held.speakers) for rest, held in splits):
        return True
    return (
        None
        if any(each.speaker is None for pair in splits for part in pair for each in part)
        else False
    )


def under_conditions(
    splits: Sequence[Split], setup: Setup, noise: Source | None
) -> tuple[list[Split], str]:
    """The splits with less training data or with noisy test audio, and what is to be said of it."""
    found, how, seed = list(splits), "", setup.settings.seed
    if setup.train_fraction < 1:
        found = [(splitting.share(rest, setup.train_fraction, seed), held) for rest, held in found]
        count = f", {len(found[0][0])} utterances," if len(found) == 1 else ""
        how += f" Only {100 * setup.train_fraction:g}% of the training set{count} was used."
    if noise is not None and setup.snr is not None:
        found = [(rest, with_noise(held, noise, setup.snr, seed)) for rest, held in found]
        how += f" Noise was mixed into the test audio at an SNR of {setup.snr:g} dB."
    return found, how
