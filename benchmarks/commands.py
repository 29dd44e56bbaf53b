"""Each job through Python and through the command line: on a clip, a corpus and a long recording.

The audio is AN4's; the long recording is its test set end to end. A command is a process of its
own, start-up included. Python calls share one process.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import deltaspeech as ds
from benchmarks.an4 import (
    RATE,
    Saved,
    command,
    joined,
    program,
    read,
    recognizing,
    save,
    training,
)
from benchmarks.peers import installed
from benchmarks.timing import Row, best_seconds

CHUNK = RATE // 10  # samples of live audio at a time
LIBROSA = """
import sys, librosa, numpy as np
statics = librosa.feature.mfcc(y=librosa.load(sys.argv[1], sr=None)[0], sr=16000, n_mfcc=13,
    n_mels=23, n_fft=512, win_length=400, hop_length=160)
deltas = [librosa.feature.delta(statics, order=order) for order in (1, 2)]
np.save(sys.argv[2], np.vstack([statics, *deltas]))
"""


def features(saved: Saved) -> Row:
    """Beside Kaldi's programs on WAV files. Those read no MP3, so there the peer is librosa."""
    out, mp3 = saved.beside("out.ark"), saved.beside("0.mp3")
    ways = {
        "command": command("features", saved.manifest, "-o", out, "--jobs", 1),
        "Python": partial(ds.write_features, saved.manifest, out, jobs=1),
    }
    if mp3.exists():
        ways["peer"] = program(sys.executable, "-c", LIBROSA, mp3, saved.beside("peer.npy"))
    elif installed("compute-mfcc-feats"):
        pipe = 'compute-mfcc-feats --dither=0 "scp:$0" ark:- | add-deltas ark:- "ark:$1"'
        ways["peer"] = program("sh", "-c", pipe, saved.beside("wav.scp"), f"{out}.kaldi")
    return saved.timed("features of MP3" if mp3.exists() else "features", ways, 2)


def aligning(saved: Saved, model: Path, repeats: int) -> Row:
    out = saved.beside("aligned")
    ways = {
        "command": command(
            "align", model, saved.manifest, "-o", out, "--format", "ctm", "--jobs", 1
        ),
        "Python": partial(ds.align, ds.load(model), saved.manifest, out, "ctm", jobs=1),
    }
    return saved.timed("align", ways, repeats)


def scoring(saved: Saved, model: Path, repeats: int) -> Row:
    audio = saved.beside("0.wav")
    ways = {
        "command": command("score", model, audio),
        "Python": partial(ds.load(model).explain, audio),
    }
    return saved.timed("score", ways, repeats)


def streaming(saved: Saved, model: Path, repeats: int) -> Row:
    samples = soundfile.read(saved.beside("0.wav"), dtype="int16")[0]
    stream = ds.load(model).stream(RATE)

    def listen() -> None:
        for chunk in np.split(samples, range(CHUNK, len(samples), CHUNK)):
            stream.push(chunk)
        stream.flush()

    piped = command("recognize", model, "-", "--sample-rate", RATE, input=samples.tobytes())
    return saved.timed("stream", {"command": piped, "Python": listen}, repeats)


def rows() -> Iterator[Row]:
    yield Row("commands", "--help", best_seconds({"command": command("--help")}))
    train, test = read("train"), read("test")
    with tempfile.TemporaryDirectory() as name:
        write = partial(save, Path(name))
        lone = {"one clip": test[:1], "one recording": joined(test)}
        clip, recording = (write(*each) for each in lone.items())
        clips, third = write("130 clips", test), write("316 clips", train[::3])
        mp3s = [write(*each, "mp3") for each in lone.items()]
        yield from map(features, [clip, recording, write("948 clips", train), *mp3s])
        yield training("train", write("48 clips", train[::20]), 2)
        yield training("train", third, 1)
        yield training("train", recording, 2)
        model = third.beside("model")
        for job in partial(recognizing, "recognize"), aligning:
            yield from (job(clip, model, 4), job(clips, model, 2), job(recording, model, 2))
        for job in scoring, streaming:
            yield from (job(clip, model, 2), job(recording, model, 1))
