"""Phones, letters, language models, alignment and rejection, through the public calls."""

import itertools
import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from praatio import textgrid

import deltaspeech as ds
from deltaspeech.acoustic.batch import Batch
from deltaspeech.language.edits import count_errors
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.training.vocabulary import choose_lexicon

PHONES = {
    "zero": "Z IH R OW", "one": "W AH N", "two": "T UW", "three": "TH R IY", "four": "F AO R",
    "five": "F AY V", "six": "S IH K S", "seven": "S EH V AH N", "eight": "EY T", "nine": "N AY N",
}  # fmt: skip
FIXED = {"lm_weight": 14}


@pytest.fixture(scope="module")
def phones(demo):
    return ds.train(demo[0], lexicon=PHONES, settings=FIXED)


def test_tied_phone_states_recognise_unseen_voices(phones, demo):
    assert phones.first_pass.tying.uses_context
    assert (
        sum(found.text != each.text for found, each in zip(phones.transcribe(demo[1]), demo[1]))
        <= 3
    )


def test_training_goes_on_without_some_words_and_lists_them(demo, caplog):
    known = {w: p for w, p in PHONES.items() if w not in ("one", "six")}
    assert ds.train(demo[0][:75], lexicon=known, settings=FIXED).vocabulary == sorted(known)
    assert "one  spn\n  six  spn" in caplog.text


def test_a_language_model_limits_what_is_heard(demo, tmp_path):
    lm = tmp_path / "two.arpa"
    lm.write_text("\\data\\\nngram 1=3\n\\1-grams:\n-0.5 ONE\n-0.5 TWO\n-0.5 </s>\n\\end\\\n")
    model = ds.train(demo[0][:75], lexicon=PHONES, lm=lm, settings=FIXED)
    assert model.vocabulary == ["one", "two"]
    assert {word for found in model.transcribe(demo[1]) for word in found.text.split()} == {
        "one",
        "two",
    }


def test_many_rare_words_are_spelt_and_a_few_common_ones_are_not():
    rare = [ds.Utterance(str(n), "x", f"słowo{n} 한글") for n in range(30)]
    lexicon = choose_lexicon(rare, None, ds.Settings())
    assert lexicon.kind == "letters" and {"ł", "ᄒ"} <= set(lexicon.units)
    assert choose_lexicon(rare[:3] * 9, None, ds.Settings()).kind == "words"


def test_letters_align_a_word_that_training_never_had(demo):
    model = ds.train(demo[0][:100], settings=FIXED | {"units": "letters"})
    (found,) = model.align([replace(demo[0][0], text="Nineteen")])
    assert "".join(unit.label for unit in found.units) == "nineteen"


def test_alignments_are_written_and_failures_listed(phones, demo, cli, tmp_path, write_manifest):
    phones.save(tmp_path / "m")
    clips = [*demo[1][:3], replace(demo[1][3], text="eleven")]
    manifest = write_manifest(tmp_path / "c.csv", clips)
    for format in "textgrid", "ctm":
        status, _, err = cli(
            "align", tmp_path / "m", manifest, "-o", tmp_path / "out", "--format", format
        )
        assert status == 2 and "eleven" in err
    assert "eleven" in (tmp_path / "out/failed.txt").read_text()
    rows = [line.split() for line in (tmp_path / "out/words.ctm").read_text().splitlines()]
    assert [row[4] for row in rows] == [word for each in clips[:3] for word in each.words]
    record = json.loads((tmp_path / "out/scores.jsonl").read_text().splitlines()[0])
    (path,) = (tmp_path / "out").rglob(f"{clips[0].path.stem}.TextGrid")
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    assert grid.maxTimestamp == pytest.approx(soundfile.info(clips[0].path).duration)
    assert [tuple(e) for e in grid.getTier("words").entries] == [
        (w["start"], w["end"], w["label"]) for w in record["words"]
    ]
    assert [e.label for e in grid.getTier("phones").entries] == " ".join(
        map(PHONES.get, clips[0].words)
    ).split()


def test_units_never_overlap_wherever_the_first_sample_falls(phones, demo, tmp_path):
    clips = []
    for each in demo[1]:
        samples = np.repeat(soundfile.read(each.path)[0], 2)
        soundfile.write(path := tmp_path / each.path.name, np.r_[0.0, 0.01, samples], 16000)
        clips.append(replace(each, path=path))
    for found in ds.align(phones, ds.Corpus(clips), tmp_path / "out"):
        assert found.units
        assert all(a.end <= b.start for a, b in itertools.pairwise(found.units))


def test_an_id_cannot_send_a_textgrid_outside_its_folder_or_over_another(phones, demo, tmp_path):
    clips = [replace(demo[1][0], id=name) for name in ("../a", "/a", "A")]
    ds.align(phones, ds.Corpus(clips), tmp_path / "out")
    names = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.TextGrid"))
    assert names == ["out/A-3.TextGrid", "out/a-2.TextGrid", "out/a.TextGrid"]


def test_noise_and_silence_give_no_words_and_backward_speech_little_confidence(
    demo_model, demo, tmp_path
):
    model, rng = ds.load(demo_model), np.random.default_rng(0)
    sounds = [np.zeros(8000), 0.1 * rng.normal(size=8000), 0.3 * np.sin(np.arange(8000) / 3)]
    for number, samples in enumerate(sounds):
        soundfile.write(tmp_path / f"{number}.wav", samples, 8000)
    assert [found.text for found in model.transcribe(tmp_path, reject=0.5)] == [""] * len(sounds)
    kept = model.transcribe([each.path for each in demo[1]], reject=0.5)
    assert sum(found.text == each.text for found, each in zip(kept, demo[1])) >= 0.85 * len(kept)
    assert kept[0].alternatives[0][0] == kept[0].text
    for number, each in enumerate(demo[1]):
        soundfile.write(tmp_path / f"{number}.flac", soundfile.read(each.path)[0][::-1], 8000)
    backward = model.transcribe(sorted(tmp_path.glob("*.flac")), reject=0.5)
    assert sum(found.text == "" for found in backward) > len(backward) / 2


def test_a_background_label_is_learned_and_never_printed(demo, tmp_path):
    rng, noises = np.random.default_rng(0), []
    for n in range(12):
        soundfile.write(tmp_path / f"{n}.wav", 0.1 * rng.normal(size=6000), 8000)
        noises.append(ds.Utterance(f"n{n}", tmp_path / f"{n}.wav", "_background_noise_"))
    model = ds.train(demo[0].filter(lambda each: len(each.words) == 1) + ds.Corpus(noises))
    assert model.recognize(0.02 * rng.normal(size=9000), 8000) == ""
    assert "_background_noise_" not in model.vocabulary


def test_a_texts_trajectory_is_recognised_as_that_text(phones):
    mean, variances = phones.generate("seven two")
    first_pass = phones.first_pass
    statics = Ragged.of([mean.astype(np.float32)])
    paths = first_pass.decoder.n_best(Batch(statics, first_pass.graphs, np.zeros(1, int)), 1)
    assert first_pass.words(paths, 0) == ("seven", "two")
    assert variances.shape == mean.shape and variances.min() > 0


def test_error_counts_agree_with_sclite(tmp_path):
    if not shutil.which("sctk"):
        pytest.skip("needs NIST's sctk")
    rng, pairs = np.random.default_rng(0), []
    for _ in range(400):
        said = [f"w{n}" for n in rng.integers(6, size=rng.integers(1, 12))]
        heard = [f"w{n}" for n in rng.integers(6, size=rng.integers(0, 12))]
        pairs.append((said, heard))
    for side, name in enumerate(["ref", "hyp"]):
        (tmp_path / name).write_text(
            "".join(f"{' '.join(p[side])} (s-{n})\n" for n, p in enumerate(pairs))
        )
    command = "sctk sclite -r ref trn -h hyp trn -i rm -o pra stdout"
    report = subprocess.run(
        command.split(), cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    counts = [
        sum(map(int, line.split()[-3:]))
        for line in report.splitlines()
        if line.startswith("Scores:")
    ]
    assert counts == [count_errors(*pair) for pair in pairs]
