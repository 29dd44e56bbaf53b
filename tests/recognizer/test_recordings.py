"""Recordings of many utterances, as files, arrays and live audio."""

import io
import json
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from threadpoolctl import threadpool_limits

import deltaspeech as ds
from deltaspeech.corpus.noisy import with_noise
from deltaspeech.frontend.audio import read_audio
from deltaspeech.frontend.noise import Coloured
from deltaspeech.frontend.segmenter import Segmenter
from deltaspeech.recognizer.endpointing import find_segments

RATE = 8000
DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def model(demo_model):
    return ds.load(demo_model)


@pytest.fixture(scope="module")
def isolated(model):
    return model.using(phrases=DIGITS)


@pytest.fixture(scope="module")
def words(demo):
    return [each for each in demo[0] if len(each.words) == 1][:10]


def joined(clips, pause=1.0, gains=(1, 0.03, 0.2)):
    """16-bit samples, and the second at which each clip starts."""
    parts = [
        np.pad(read_audio(each.path)[0] * gains[n % len(gains)], (0, round(pause * RATE)))
        for n, each in enumerate(clips)
    ]
    starts = np.cumsum([0, *map(len, parts[:-1])]) / RATE
    return (np.concatenate(parts) * 32767).round().astype(np.int16), starts


def saved(path, samples):
    soundfile.write(path, samples, RATE)
    return path


def anonymous(recognitions):
    return [replace(each, id="", path=None) for each in recognitions]


@pytest.mark.parametrize("count", [3, 14])
def test_each_utterance_is_heard_at_its_own_level_and_time(model, demo, count):
    clips = demo[0][:count]
    samples, starts = joined(clips)
    (found,) = model.transcribe(samples, RATE)
    assert len(found.stretches) >= count
    assert found.text == " ".join(each.text for each in clips) == model.recognize(samples, RATE)
    alone = model.transcribe([each.path for each in clips], jobs=1)
    wanted = [start + word.start for start, each in zip(starts, alone) for word in each.words]
    assert np.median(abs(np.subtract([word.start for word in found.words], wanted))) < 0.02


@pytest.mark.parametrize("pause", [0.05, 0.5])
def test_a_model_of_isolated_words_gives_every_word(isolated, words, pause):
    assert isolated.recognize(joined(words, pause, [1])[0], RATE).split() == [e.text for e in words]


@threadpool_limits.wrap(2)
def test_files_arrays_and_streams_agree_for_any_chunking(model, demo, tmp_path):
    samples = joined(demo[1][:5])[0][:-RATE]
    (file,) = model.transcribe(saved(tmp_path / "a.wav", samples), jobs=1)
    assert [each.id for each in file.stretches][:2] == [f"{file.id}-1", f"{file.id}-2"]
    assert anonymous(model.transcribe(samples, RATE)[0].stretches) == anonymous(file.stretches)
    stream = model.stream(RATE)
    for size in 123, 8000, len(samples):
        chunks = np.split(samples, range(0, len(samples), size))
        found = [each for chunk in chunks for each in stream.push(chunk)] + stream.flush()
        assert anonymous(found) == anonymous(file.stretches)


def test_live_utterances_come_within_half_a_second(model, demo):
    samples, stream, delays = joined(demo[0][:4])[0], model.stream(RATE), []
    for n in range(160, len(samples), 160):
        delays += [n / RATE - each.words[-1].end for each in stream.push(samples[n - 160 : n])]
    assert len(delays) == 4 and max(delays) < 0.5


@pytest.mark.parametrize("text", ["one", "one two three four five six seven eight"])
def test_transcript_does_not_affect_result(model, words, tmp_path, text):
    path = saved(tmp_path / "a.wav", joined(words[:2], 0.4, [1])[0])
    labelled, bare = (
        model.transcribe([ds.Utterance("a", path, given)], jobs=1)[0] for given in (text, None)
    )
    assert bare.text == f"{words[0].text} {words[1].text}" and labelled == bare
    assert anonymous(model.stream(RATE).push(read_audio(path)[0])) == anonymous(bare.stretches)


def test_a_corpus_is_recognised_as_a_comparison_decodes_it(demo, words, tmp_path):
    path = saved(tmp_path / "a.wav", joined(words[:3], 1.5, [1, 0.003])[0])
    paused = ds.Utterance("a", path, " ".join(each.text for each in words[:3]), "z")
    test = ds.Corpus([paused, *demo[1][:3]])
    comparison = ds.compare(demo[0][:50], test, ["hmm"], settings={"lm_weight": 14}, jobs=1)
    found = comparison.recognizers["hmm"].transcribe([replace(u, text=None) for u in test], jobs=1)
    assert len(found[0].stretches) == 3
    assert {e.id: e.text.split() for e in found} == {
        name: list(said) for name, said in comparison.hypotheses["hmm"].items()
    }


def test_a_label_too_short_for_its_recording_does_not_keep_it_whole(isolated, words, tmp_path):
    path = saved(tmp_path / "a.wav", joined(words)[0])
    for text in "monday", " ".join(each.text for each in words):
        assert len(isolated.transcribe([ds.Utterance("a", path, text, "z")])[0].words) == 10


@pytest.mark.parametrize("seconds", [0.1, 0.9, 1.4, -0.1])
def test_a_click_changes_no_word(model, isolated, words, seconds):
    for each in words[:4]:
        samples = np.pad(read_audio(each.path)[0] / 10, RATE)
        samples += np.random.default_rng(0).normal(0, 3e-5, len(samples))
        samples[round(seconds * RATE) :][:40] = 0.9 * (-1) ** (np.arange(40) // 3)
        assert model.recognize(samples, RATE) == isolated.recognize(samples, RATE) == each.text


def test_a_breath_between_words_makes_none(isolated, words):
    samples, starts = joined(words[:3], 2.0, [1])
    breath = np.random.default_rng(0).normal(0, 100, 2400) * np.hanning(2400)
    samples[round((starts[1] - 1.2) * RATE) :][:2400] += breath.astype(np.int16)
    assert isolated.recognize(samples, RATE).split() == [each.text for each in words[:3]]


def test_rejection_takes_single_stretches(model, demo):
    samples = joined(demo[1][:4])[0]
    (every,) = model.transcribe(samples, RATE)
    least = sorted(each.confidence for each in every.stretches)[1]
    (found,) = model.transcribe(samples, RATE, reject=least)
    kept = [each.text for each in every.stretches if each.confidence >= least]
    assert len(kept) == 3 and found.text == " ".join(kept)
    assert found.alternatives == every.alternatives and found.alternatives[0][0] == every.text
    assert found.confidence == pytest.approx(np.mean([e.confidence for e in every.stretches]))


def test_a_long_compressed_file_is_read_in_blocks_past_the_limit_of_an_utterance(
    model, words, tmp_path
):
    samples = joined(words[:2], 1000.0)[0]
    soundfile.write(tmp_path / "a.flac", samples, RATE)
    model.recognize(words[0].path)
    tracemalloc.start()
    (found,) = model.transcribe(tmp_path / "a.flac", jobs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < samples.nbytes
    assert [word.label for word in found.words] == [each.text for each in words[:2]]
    assert 1000 < found.words[1].start < 1002
    with pytest.raises(ds.InputError, match="limit for one utterance"):
        model.explain(tmp_path / "a.flac")


def test_an_explanation_follows_the_stretches(model, demo):
    samples = joined(demo[0][:3])[0]
    found, (heard,) = model.explain(samples, sample_rate=RATE), model.transcribe(samples, RATE)
    assert (found.text, found.words) == (heard.text, heard.words)
    assert len(found.times) == len(found.trajectory) and (np.diff(found.times) > 0).all()
    assert found.score.normalized == pytest.approx(found.score.independent - found.score.log_z)


def test_the_command_gives_a_pipe_the_stretches_of_the_file(
    cli, demo_model, demo, tmp_path, monkeypatch
):
    class Trickle(io.BytesIO):
        def read1(self, _):
            return self.read(777)

    samples = joined(demo[0][:3])[0]
    path = saved(tmp_path / "a.wav", samples)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Trickle(samples.tobytes())))
    lines = cli("recognize", demo_model, "-", "--sample-rate", RATE, "--json").out.splitlines()
    file = json.loads(cli("recognize", demo_model, path, "--json").out)
    unnamed = {"id": "", "path": ""}
    assert [json.loads(e) | unnamed for e in lines] == [e | unnamed for e in file["stretches"]]

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Trickle(path.read_bytes())))
    for arguments, message in [
        (["-", "--sample-rate", RATE], "not raw PCM"),
        (["-", "--sample-rate", 4000], "needs 8000 Hz"),
        (["-"], "with --sample-rate"),
        ([path, "--sample-rate", RATE], "states its own rate"),
    ]:
        status, _, err = cli("recognize", demo_model, *arguments)
        assert status == 2 and message in err


@pytest.mark.parametrize("pause", [0.4, 1.0])
def test_pause_inside_phrase_does_not_end_it(model, words, pause):
    phrase = f"{words[0].text} {words[1].text}"
    commands = model.using(phrases=[phrase, f"{words[0].text} {words[0].text}", "six six"])
    samples = joined(2 * words[:2], pause, [1])[0]
    (file,) = commands.transcribe(samples, RATE)
    assert [stretch.text for stretch in file.stretches] == [phrase, phrase]
    stream = commands.stream(RATE)
    chunks = np.array_split(samples, 200)
    live = [result for chunk in chunks for result in stream.push(chunk)]
    assert anonymous(live) == anonymous(file.stretches)


def test_unfinished_phrase_times_out_without_words(model, words):
    phrase = f"{words[0].text} {words[1].text}"
    commands = model.using(phrases=[phrase, "six six"])
    assert commands.recognize(words[0].path) == ""
    samples = np.concatenate([joined(words[:1], 3.0, [1])[0], joined(words[:2], 0.5, [1])[0]])
    (result,) = commands.stream(RATE).push(samples)
    assert result.text == phrase and result.start > 3


def test_held_vowel_is_not_pause(shared):
    """The segmenter alone cuts some spelt names inside a vowel."""
    corpus = ds.Corpus.load(shared / "corpora/an4/etc/an4_train.fileids")
    an4 = ds.train(corpus[:150], settings={"lm_weight": 14, "adapt": False}, jobs=1)
    clips = corpus[150:300]
    proposed = 0
    for utterance in clips:
        segmenter = Segmenter(16000)
        proposed += len(segmenter.push(utterance.read()[0]) + segmenter.flush())
    confirmed = sum(len(list(find_segments([u.read()[0]], 16000, an4.first_pass))) for u in clips)
    assert len(clips) <= confirmed < proposed


def test_word_cut_short_by_end_of_clip_is_recognised(isolated, words):
    strict = replace(isolated, first_pass=replace(isolated.first_pass, truncation_cost=None))
    errors = np.zeros(2, int)
    for utterance in words:
        (word,) = isolated.transcribe(utterance.path, jobs=1)[0].words
        samples = read_audio(utterance.path)[0][: round((word.start + word.end) / 2 * RATE)]
        errors += [model.recognize(samples, RATE) != utterance.text for model in (isolated, strict)]
    assert errors[0] < errors[1]


def test_noise_that_masks_words_does_not_cut_them_off(model, demo):
    test = with_noise(demo[1], Coloured(0.5), 5)
    results = model.transcribe([replace(u, speaker=None) for u in test], jobs=1)
    assert sum(len(r.words) for r in results) > 0.95 * sum(len(u.words) for u in test)
