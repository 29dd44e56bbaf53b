import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio import textgrid

import deltaspeech as ds
from deltaspeech.recognizer.timelines import tiers_of


@pytest.fixture(scope="module")
def model(demo_model):
    return ds.load(demo_model)


@pytest.fixture(scope="module")
def clips(demo):
    return [replace(each, speaker=None) for each in demo[0] if len(each.words) > 2][:40]


def join(path, clips, gains=None):
    """Write the clips end to end, and return the second at which each starts or the last ends."""
    parts = [soundfile.read(each.path)[0] for each in clips]
    parts = [part * gain for part, gain in zip(parts, gains or [1] * len(parts))]
    soundfile.write(path, np.concatenate(parts), 8000, "FLOAT")
    return np.cumsum([0, *map(len, parts)]) / 8000


def starts(found, offset=0.0):
    return [word.start + offset for word in found.words]


def test_a_long_uneven_recording_keeps_its_words_in_place_around_what_differs(
    model, clips, tmp_path
):
    offsets = join(tmp_path / "talk.wav", clips, [1] * 20 + [0.03] * 20)
    kept, surplus = [*range(2, 12), *range(19, 40)], " ".join(["seven"] * 12)
    texts = [clips[n].text + f" {surplus}" * (n in (27, 39)) for n in kept]
    (found,) = model.align([ds.Utterance("talk", tmp_path / "talk.wav", " ".join(texts))])
    alone = model.align([clips[n] for n in kept])
    assert offsets[-1] > 60 and found.text == " ".join(clips[n].text for n in kept)
    wanted = [t for n, each in zip(kept, alone) for t in starts(each, offsets[n])]
    assert np.mean(abs(np.subtract(starts(found), wanted)) < 0.05) > 0.95
    assert [(each.kind, each.text) for each in found.mismatches] == [
        ("untranscribed", ""), ("untranscribed", ""), ("unspoken", surplus), ("unspoken", surplus),
    ]  # fmt: skip
    times = [(each.start, each.end) for each in found.mismatches]
    np.testing.assert_allclose(times, offsets[[[0, 2], [12, 19], [28, 28], [40, 40]]], atol=0.6)


def test_right_transcripts_have_no_mismatch(model, demo):
    found = model.align(demo[1])
    assert [each.text for each in found] == [each.text for each in demo[1]]
    assert not any(each.mismatches for each in found)


def test_a_clip_may_have_too_many_words_or_too_few_and_its_score_shows_it(model, clips):
    clip = max(clips, key=lambda each: len(each.words))
    texts = clip.text, clip.text + " seven" * 40, " ".join(clip.words[:-2])
    right, more, fewer = model.align(replace(clip, id=str(n), text=t) for n, t in enumerate(texts))
    assert [each.kind for each in more.mismatches + fewer.mismatches] == [
        "unspoken",
        "untranscribed",
    ]
    np.testing.assert_allclose(starts(more), starts(right), atol=0.04)
    np.testing.assert_allclose(starts(fewer), starts(right)[:-2], atol=0.04)
    assert fewer.score < right.score - 1


def test_loud_speech_is_not_silence_even_to_a_model_whose_silence_fits_anything(model, clips):
    first_pass = model.first_pass

    def greedy(hmm):
        mixtures = hmm.mixtures
        silent = np.repeat(first_pass.silent, np.diff(mixtures.first))
        weights = mixtures.weights * np.where(silent, np.exp(25.0), 1.0)
        return replace(hmm, mixtures=replace(mixtures, weights=weights))

    spoilt = replace(first_pass, hmm=greedy(first_pass.hmm), unadapted=None)
    for clip, found in zip(clips, replace(model, first_pass=spoilt).align(clips[:5])):
        level = ds.features(clip.path)[:, 0]
        loud = np.flatnonzero(level > level.max() - 2.3) / 100
        inside = [any(w.start - 0.015 <= t <= w.end for w in found.words) for t in loud]
        assert inside.count(False) <= 3


def test_a_word_without_a_pronunciation_takes_its_own_time_and_is_listed(
    model, clips, tmp_path, caplog
):
    # Next to a repetition of the replaced word, the boundary would be ambiguous.
    clip = next(clip for clip in clips if len(set(clip.words)) == len(clip.words))
    odd = replace(clip, text=" ".join([clip.words[0], "r2d2", *clip.words[2:]]))
    (right,), (found,) = model.align([clip]), ds.align(model, ds.Corpus([odd]), tmp_path)
    assert found.text == odd.text and found.units[1].label == "spn" and not found.mismatches
    np.testing.assert_allclose(starts(found), starts(right), atol=0.08)
    assert (tmp_path / "guessed.txt").read_text() == "r2d2\tspn\n" and "r2d2  spn" in caplog.text


def test_a_lexicon_and_a_language_pronounce_new_words(demo_model, clips, cli, tmp_path):
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    first, second, *rest = clips[0].words
    soundfile.write(tmp_path / "a.wav", *soundfile.read(clips[0].path))
    (tmp_path / "a.txt").write_text(f"Naught {names.index(second)} {'-'.join(rest)}")
    (tmp_path / "lex").write_text(f"naught {first}\n")
    status, _, err = cli(
        "align", demo_model, tmp_path, "-o", tmp_path / "out", "--lexicon",
        tmp_path / "lex", "--language", "en",
    )  # fmt: skip
    record = json.loads((tmp_path / "out/scores.jsonl").read_text())
    assert status == 0 and "warning" not in err
    assert record["text"].split() == ["naught", second, *rest]


def test_the_phones_show_the_lexicons_stress(demo, clips, tmp_path):
    words = {word for each in demo[0] for word in each.words}
    ways = {w: f"{w[0].upper()} AH{len(w) % 3} {w[-1].upper()} IY0" for w in words}
    (tmp_path / "lex").write_text("".join(f"{word} {way}\n" for word, way in ways.items()))
    settings = {"lm_weight": 14, "context": False}
    ds.train(demo[0][:60], lexicon=tmp_path / "lex", settings=settings, out=tmp_path / "m")
    (found,) = ds.load(tmp_path / "m").align(demo[0][:1])
    assert " ".join(u.label for u in found.units) == " ".join(map(ways.get, demo[0][0].words))


def test_segments_share_their_recordings_textgrid_and_clock(model, clips, tmp_path, caplog):
    offsets = join(tmp_path / "talk.wav", clips[:4])
    texts = [clips[1].text, clips[2].text, clips[3].text + " seven" * 9]
    rows = {"wav.scp": ["rec7 talk.wav"], "segments": [], "text": [], "utt2spk": []}
    for n, (name, text) in enumerate(zip(["bo-1", "ann-1", "bo-2"], texts), 1):
        rows["segments"].append(f"{name} rec7 {offsets[n]} {offsets[n + 1]}")
        rows["text"].append(f"{name} {text}")
        rows["utt2spk"].append(f"{name} {name[:-2]}")
    for name, lines in rows.items():
        (tmp_path / name).write_text("\n".join(lines))
    out = tmp_path / "out"
    found = {each.id: each for each in ds.align(model, tmp_path / "wav.scp", out)}
    ds.align(model, tmp_path / "wav.scp", out, "ctm")

    (path,) = out.glob("*.TextGrid")
    grid = textgrid.openTextgrid(str(path), False)
    assert path.stem == "rec7" and grid.maxTimestamp == pytest.approx(offsets[-1])
    assert grid.tierNames == (
        "bo - words",
        "bo - phones",
        "bo - notes",
        "ann - words",
        "ann - phones",
    )
    ann = [each.start for each in grid.getTier("ann - words").entries]
    assert ann == pytest.approx(starts(found["ann-1"], offsets[2]), abs=1e-5)
    ctm = [line.split() for line in (out / "words.ctm").read_text().splitlines()]
    assert {tuple(row[:2]) for row in ctm} == {("rec7", "1")}
    wanted = [
        t for n, e in enumerate(["bo-1", "ann-1", "bo-2"], 1) for t in starts(found[e], offsets[n])
    ]
    assert [float(row[2]) for row in ctm] == pytest.approx(wanted, abs=1e-3)
    name, start, _, note = (out / "mismatches.txt").read_text().split(maxsplit=3)
    assert name == "rec7" and float(start) > offsets[3] and note.strip() in caplog.text
    assert grid.getTier("bo - notes").entries[0].label == note.strip()


def test_a_manifests_segments_are_named_after_their_file(model, clips, tmp_path):
    whole = [ds.Utterance("x", Path(tmp_path, folder, "a.wav"), clips[0].text) for folder in "bc"]
    for each in whole:
        each.path.parent.mkdir()
        end = join(each.path, clips[:2])[1]
    corpus = ds.Corpus(replace(each, id=str(n), end=end) for n, each in enumerate(whole))
    ds.align(model, corpus, tmp_path / "out")
    grids = sorted(tmp_path.rglob("*.TextGrid"))
    assert grids == [tmp_path / "out/b/a.TextGrid", tmp_path / "out/c/a.TextGrid"]


def test_overlapping_segments_of_one_speaker_get_further_tiers():
    said = [{"label": "a", "start": 0.0, "end": 2.0}]
    tiers = tiers_of([{"offset": t, "words": said, "phones": said} for t in (0.0, 1.0, 2.0)])
    assert tiers["words"] == [("a", 0.0, 2.0), ("a", 2.0, 4.0)]
    assert tiers["(2) - words"] == [("a", 1.0, 3.0)]


def add_noise(path, snr_db):
    samples, sample_rate = soundfile.read(path)
    noise = np.random.default_rng(0).normal(0, samples.std() * 10 ** (-snr_db / 20), len(samples))
    soundfile.write(path, samples + noise, sample_rate, "FLOAT")


def test_align_keeps_every_word_of_exact_transcript_in_noise(model, clips, tmp_path):
    join(tmp_path / "talk.wav", clips[:25])
    add_noise(tmp_path / "talk.wav", 5)
    expected = " ".join(clip.text for clip in clips[:25])
    (actual,) = model.align([ds.Utterance("talk", tmp_path / "talk.wav", expected)], 1)
    assert actual.text == expected


@pytest.mark.parametrize("clip_count", [8, 25])
def test_align_fails_for_transcript_of_other_audio(model, clips, tmp_path, clip_count):
    join(tmp_path / "talk.wav", clips[:clip_count])
    text = " ".join(clip.text for clip in clips[::-1][:clip_count])
    (actual,) = model.align([ds.Utterance("talk", tmp_path / "talk.wav", text)], 1)
    assert "none of the transcript" in actual.error
    assert not actual.words


@pytest.mark.parametrize("deviation", [0, 0.1])
def test_align_fails_for_recording_without_speech(model, clips, tmp_path, deviation):
    samples = np.random.default_rng(0).normal(0, deviation, 40 * 8000)
    soundfile.write(tmp_path / "noise.wav", samples, 8000)
    (actual,) = model.align([ds.Utterance("noise", tmp_path / "noise.wav", clips[0].text)], 1)
    assert "none of the transcript" in actual.error


def test_long_skip_is_not_replaced_by_chance_matches(model, clips, tmp_path):
    join(tmp_path / "talk.wav", clips)
    spoken = [word for clip in clips for word in clip.words]
    unspoken = np.random.default_rng(0).choice(spoken, 3000).tolist()
    text = " ".join(spoken[:80] + unspoken + spoken[80:])
    (result,) = model.align([ds.Utterance("talk", tmp_path / "talk.wav", text)])
    assert result.text.split() == spoken and len(result.mismatches) == 1
