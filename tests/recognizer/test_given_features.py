from dataclasses import replace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.corpus.headers import measure
from deltaspeech.language.edits import count_errors
from deltaspeech.training.front_end import choose_front_end

STATICS = ds.Windows([[1]])


def converted(corpus, folder, format, preset="kaldi", windows=None):
    """The corpus's features as a Kaldi data directory."""
    corpus = ds.Corpus(replace(each, id=each.path.stem) for each in corpus)
    ds.write_features(corpus, folder, preset, format, windows=windows)
    tables = {"text": lambda e: e.text, "utt2spk": lambda e: e.speaker}
    if format != "ark":
        tables["feats.scp"] = lambda e: (
            f"feats.npz:{e.id}" if format == "npz" else f"{e.id}.{format}"
        )
    for name, value in tables.items():
        (folder / name).write_text("".join(f"{each.id} {value(each)}\n" for each in corpus))
    return ds.Corpus.load(folder)


def front_end(corpus):
    return choose_front_end(measure(corpus)[0], ds.MelSettings(), None)


def test_a_model_trained_on_features_recognises_features_and_refuses_audio(
    cli, demo, demo_model, tmp_path
):
    converted(demo[0], tmp_path / "train", "ark", windows=STATICS)
    test, model = converted(demo[1], tmp_path / "test", "npy", windows=STATICS), tmp_path / "m"
    assert cli("train", tmp_path / "train", "-o", model, "--set", "lm_weight=14").status == 0
    results = ds.load(model).transcribe(tmp_path / "test")
    errors = sum(count_errors(a.words, b.text.split()) for a, b in zip(test, results))
    assert errors < 0.15 * sum(len(each.words) for each in test)
    assert ds.load(model).recognize(test[0].path) == test[0].text
    status, _, err = cli("recognize", model, demo[1][0].path)
    assert status == 2 and "needs features with 13 statics" in err
    assert "the model needs audio" in cli("recognize", demo_model, test[0].path).err


@pytest.mark.parametrize("format", ["npy", "npz", "htk", "ark"])
@pytest.mark.parametrize(("preset", "level"), [("kaldi", 0), ("htk", 12), ("librosa", 0)])
@pytest.mark.parametrize("windows", [None, STATICS])
def test_the_statics_and_their_level_are_found(demo, tmp_path, format, preset, level, windows):
    columns = front_end(converted(demo[1], tmp_path, format, preset, windows)).columns
    assert columns[0] == level and sorted(columns) == list(range(13))


def test_a_filter_bank_is_not_mistaken_for_deltas(demo, tmp_path):
    bank = ds.MelSettings.preset("kaldi", kind="fbank", n_filters=24)
    assert front_end(converted(demo[1], tmp_path, "ark", bank, STATICS)).columns == tuple(range(24))


def test_transposed_and_mixed_corpora_are_refused(demo, tmp_path):
    corpus = converted(demo[1][:5], tmp_path, "npy", windows=STATICS)
    with pytest.raises(ds.InputError, match="train on one kind"):
        front_end(corpus + demo[1][5:])
    for each in corpus:
        np.save(each.path, np.load(each.path).T)
    with pytest.raises(ds.InputError, match="transposed"):
        front_end(corpus)


def test_one_wild_frame_in_training_costs_no_words(demo, tmp_path, caplog):
    train = converted(demo[0], tmp_path / "train", "npy", windows=STATICS)
    test = converted(demo[1], tmp_path / "test", "npy", windows=STATICS)
    frames = np.load(train[3].path)
    frames[10] = 1e6
    np.save(train[3].path, frames)
    results = ds.train(train, settings={"lm_weight": 14}).transcribe(test)
    assert sum(count_errors(a.words, b.text.split()) for a, b in zip(test, results)) <= 4
    assert f"{train[3].path.name}: ignoring wild values (13)" in caplog.text
