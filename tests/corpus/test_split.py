from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.split import by_speaker, folds, hold_out, share
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Five speakers say three words four times, in recordings of one length."""
    folder, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    for name in (f"{s}_{w}_{n}.wav" for s in "abcde" for w in "xyz" for n in range(4)):
        soundfile.write(folder / name, rng.uniform(-1, 1, 50), 8000)
    return Corpus.load(folder, "{speaker}_{text}_*.wav")


def changed(corpus, **fields):
    return Corpus(replace(e, **{name: get(e) for name, get in fields.items()}) for e in corpus)


def ids(utterances):
    return sorted(each.id for each in utterances)


def test_whole_speakers_are_held_out(corpus):
    rest, held = hold_out(corpus, 0.4, 0)
    assert (len(rest.speakers), len(held.speakers)) == (3, 2)
    assert ids(rest + held) == ids(corpus)
    assert len(hold_out(corpus, 0.01, 0)[1].speakers) == 1


def test_without_speakers_each_transcript_gives_its_share(corpus):
    held = hold_out(changed(corpus, speaker=lambda e: None), 0.25, 0)[1]
    assert Counter(each.text for each in held) == {"x": 5, "y": 5, "z": 5}


@pytest.mark.parametrize("seed", range(5))
def test_no_word_vanishes_from_the_rest(corpus, seed):
    own_words = changed(corpus, text=lambda e: "rare" if e.id == "a_x_0" else e.speaker)
    rest, held = hold_out(own_words, 0.5, seed)
    assert {each.text for each in rest} == {"rare", *"abcde"} and len(held) == 30
    for train, _ in folds(own_words, 5, seed):
        assert {each.text for each in train} >= set("abcde")


def test_a_split_follows_the_seed_and_not_the_order(corpus):
    plain = changed(corpus, speaker=lambda e: None)
    held = ids(hold_out(plain, 0.2, 1)[1])
    assert held == ids(hold_out(plain[::-1], 0.2, 1)[1]) != ids(hold_out(plain, 0.2, 2)[1])


@pytest.mark.parametrize(("k", "unseen"), [(2, True), (5, True), (6, False)])
def test_folds_test_everything_once_and_by_speaker_when_they_can(corpus, k, unseen):
    splits = folds(corpus, k, 0)
    assert len(splits) == k and ids(each for _, test in splits for each in test) == ids(corpus)
    for train, test in splits:
        assert ids(train + test) == ids(corpus)
        assert set(train.speakers).isdisjoint(test.speakers) == unseen


def test_each_speaker_is_left_out_in_turn(corpus):
    splits = by_speaker(corpus)
    assert [test.speakers for _, test in splits] == [[name] for name in "abcde"]
    assert all(ids(train + test) == ids(corpus) for train, test in splits)


def test_a_copy_in_another_format_under_another_speaker_stays_with_its_original(corpus, tmp_path):
    copies = []
    for each in corpus[::3]:
        path = tmp_path / f"{each.id}.flac"
        soundfile.write(path, *soundfile.read(each.path, dtype="int16"))
        copies.append(Utterance(f"{each.id}+", path, each.text, "b"))
    both = corpus + Corpus(copies)
    plain = changed(both, speaker=lambda e: None)
    splits = [hold_out(both, 0.3, 0), hold_out(plain, 0.3, 0), *by_speaker(both)]
    for train, test in [*splits, *folds(both, 3, 0), *folds(plain, 3, 0)]:
        assert test and {e.path.stem for e in train}.isdisjoint(e.path.stem for e in test)


def test_tiny_corpora_keep_something_to_train_on(corpus):
    assert [len(hold_out(corpus[:n], 0.1, 0)[1]) for n in (0, 1, 2)] == [0, 0, 1]


def test_unreadable_files_are_left_for_their_reader_to_report(tmp_path):
    missing = Corpus(Utterance(str(n), tmp_path / f"{n}.wav", "x") for n in range(4))
    assert len(hold_out(missing, 0.5, 0)[1]) == 2


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda c: hold_out(c, 1, 0), "between 0 and 1"),
        (lambda c: folds(c, 1, 0), "at least 2"),
        (lambda c: folds(c, 61, 0), "60 recordings"),
        (lambda c: by_speaker(c[:5]), "two speakers"),
        (lambda c: by_speaker(changed(c, speaker=lambda e: None)), "no speaker"),
    ],
)
def test_an_impossible_split_is_explained(corpus, split, message):
    with pytest.raises(InputError, match=message):
        split(corpus)


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_stretches_stay_on_one_side(tmp_path, seed):
    soundfile.write(path := tmp_path / "a.wav", np.random.default_rng(0).random(48000), 8000)
    # Each second holds a chain of three stretches, whose last only touches the next second's first.
    spans = {"a": (0, 0.4), "b": (0.3, 0.7), "c": (0.6, 1)}
    corpus = Corpus(
        Utterance(f"{name}{n}", path, "x", name, n + start, n + end)
        for n in range(6)
        for name, (start, end) in spans.items()
    )
    for train, test in hold_out(corpus, 0.3, seed), *folds(corpus, 3, seed):
        assert len(test) == 6 and not {e.id[1] for e in train} & {e.id[1] for e in test}
    assert [train.speakers for train, _ in by_speaker(corpus)] == [["c"], [], ["a"]]


def test_shares_are_nested_balanced_and_independent_of_order(tmp_path):
    corpus = Corpus(Utterance(f"u{n}", tmp_path / f"{n}.wav", f"w{n % 5}") for n in range(100))
    small, large = share(corpus, 0.1), share(corpus[::-1], 0.5)
    assert set(small) < set(large) and set(small) != set(share(corpus, 0.1, seed=1))
    assert sorted(each.text for each in small) == sorted([f"w{n}" for n in range(5)] * 2)
