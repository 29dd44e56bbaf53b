import itertools

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.training.job import start_job
from deltaspeech.training.long_recordings import in_passages
from deltaspeech.training.rough_start import Recording, _forward_backward, _vowels


def test_the_posteriors_are_those_of_enumerating_the_paths():
    rng, states = np.random.default_rng(0), np.array([0, 1, 0, 2], np.uint32)
    densities, arcs, last = rng.random((5, 3)), rng.random((3, 4)), rng.random(4)
    first, wanted = rng.random(4), np.zeros((5, 3))
    for path in map(np.array, itertools.product(range(4), repeat=5)):
        if set(np.diff(path)) <= {0, 1, 2}:
            weight = first[path[0]] * arcs[np.diff(path), path[:-1]].prod() * last[path[-1]]
            wanted[range(5), states[path]] += weight * densities[range(5), states[path]].prod()
    found, total = _forward_backward(densities, states, arcs, first, last)
    np.testing.assert_allclose(found, wanted / wanted[0].sum(), rtol=1e-5)
    assert total == pytest.approx(np.log(wanted[0].sum()))


def test_vowels_are_told_from_consonants_by_their_neighbours():
    text = "kukaan ei voi sanoa miten tarina lopulta menee mutta kaikki haluavat kuulla sen pian"
    letters = sorted(set(text))
    words = Ragged.of([np.array([*map(letters.index, word)]) for word in text.split()])
    is_vowel = _vowels([Recording(None, None, words)], len(letters))
    assert "".join(itertools.compress(letters, is_vowel)).strip() == "aeiou"


def test_short_utterances_are_trained_as_they_are(demo):
    with start_job(None, None, None, 1, None) as job:
        assert in_passages(demo[0], job) is demo[0]


def test_a_model_trained_on_one_long_recording_puts_its_words_in_their_own_clips(demo, tmp_path):
    clips = demo[0].filter(lambda each: each.speaker in demo[0].speakers[:4])
    parts = [soundfile.read(each.path)[0] for each in clips]
    soundfile.write(tmp_path / "talk.wav", np.concatenate(parts), 8000)
    whole = ds.Utterance("talk", tmp_path / "talk.wav", " ".join(each.text for each in clips))
    (found,) = ds.train(ds.Corpus([whole]), settings={"lm_weight": 14}, jobs=1).align([whole])
    ends, said = np.cumsum([*map(len, parts)]) / 8000, [[] for _ in clips]
    for word in found.words:
        said[np.searchsorted(ends, (word.start + word.end) / 2)].append(word.label)
    assert ends[-1] > 100
    assert np.mean([tuple(words) == each.words for words, each in zip(said, clips)]) > 0.95
