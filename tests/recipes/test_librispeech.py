import runpy

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.corpus import download
from deltaspeech.errors import InputError
from deltaspeech.runtime.inputs import bundled

LIBRISPEECH = runpy.run_path(str(bundled("recipes") / "librispeech.py"))
TEST, DEVELOPMENT = {"19", "1970", "2136", "3664", "4680", "7312"}, {"32", "1737", "3242", "6848"}


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A corpus of two utterances a speaker, one with an unknown word, and its dictionary."""
    monkeypatch.setattr(download, "_install", lambda source, folder: pytest.fail(source.url))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DELTASPEECH_DATA", str(tmp_path))
    (tmp_path / "cmudict").mkdir()
    (tmp_path / "cmudict/cmudict-en-us.dict").write_text("a AH\na(2) EY\ncat's K AE T S\n")
    for speaker in TEST | DEVELOPMENT | {"118"}:
        (chapter := tmp_path / "LibriSpeech/train-clean-5" / speaker / "7").mkdir(parents=True)
        lines = f"{speaker}-7-0000 A CAT'S\n{speaker}-7-0001 A ZYZZYVA\n"
        (chapter / f"{speaker}-7.trans.txt").write_text(lines)
        for number in 0, 1:
            soundfile.write(chapter / f"{speaker}-7-000{number}.flac", np.zeros(160), 16000)
    return tmp_path / "LibriSpeech"


def test_known_words_become_their_first_pronunciations_and_speakers_are_split(tiny, monkeypatch):
    monkeypatch.setattr(ds, "compare", lambda *given, **named: (*given, named))
    train, test, _, named = LIBRISPEECH["recipe"]()
    assert [(each.id, each.text) for each in train] == [("118-7-0000", "AH K AE T S")]
    assert set(test.speakers) == TEST and set(named["dev"].speakers) == DEVELOPMENT
    assert named["lexicon"] == {phone: phone for phone in ("AH", "K", "AE", "T", "S")}


def test_data_is_the_corpus_or_its_part_and_anything_else_is_refused(tiny):
    part = tiny / "train-clean-5"
    assert LIBRISPEECH["part_folder"](tiny) == LIBRISPEECH["part_folder"](part) == part
    with pytest.raises(InputError, match="has no train-clean-5"):
        LIBRISPEECH["recipe"](tiny.parent)
    (part / "19").rename(tiny / "19")
    with pytest.raises(InputError, match=r"lacks the speakers 19$"):
        LIBRISPEECH["recipe"](tiny)


@pytest.mark.may_skip
def test_the_parts_have_their_documented_sizes(shared, monkeypatch):
    if not (data := shared.parent / "data/LibriSpeech").is_dir():
        pytest.skip("needs LibriSpeech's train-clean-5 in ../data/LibriSpeech")
    monkeypatch.setenv("DELTASPEECH_DATA", str(shared / "corpora"))
    parts = LIBRISPEECH["phone_corpora"](data)
    sizes = [(len(p.speakers), len(p), sum(len(each.words) for each in p)) for p in parts]
    assert sizes == [(18, 738, 87468), (4, 49, 5114), (6, 137, 16861)]
    assert len({phone for each in parts[0] for phone in each.words}) == 39
