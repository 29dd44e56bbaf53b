"""Feature extraction beside librosa, kaldi-native-fbank and auvux-dsp.

Every tool gets 25 ms windows, a 10 ms hop, 23 filters, 13 cepstra and the same FFT size.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import librosa
import numba
import numpy as np
import scipy.fft
import soundfile

from benchmarks.peers import installed
from benchmarks.timing import Job, Row, best_seconds
from deltaspeech.corpus.download import fetch
from deltaspeech.corpus.folders import audio_files
from deltaspeech.frontend.audio import read_audio
from deltaspeech.frontend.banks import filter_bank
from deltaspeech.frontend.extract import features, mfcc
from deltaspeech.frontend.settings import MelSettings

OURS, STATICS, TWIN = "ours", "our statics", "those by scipy.fft"


def sizes(rate: int) -> dict:
    frames = {"n_fft": 256 * rate // 8000, "win_length": rate // 40, "hop_length": rate // 100}
    return {"sr": rate, "n_mfcc": 13, "n_mels": 23, "center": False, **frames}


def librosa_statics(samples: np.ndarray, rate: int) -> np.ndarray:
    return librosa.feature.mfcc(y=samples, **sizes(rate))


def librosa_features(samples: np.ndarray, rate: int) -> np.ndarray:
    statics = librosa_statics(samples, rate)
    deltas = [librosa.feature.delta(statics, order=order) for order in (1, 2)]
    return np.vstack([statics, *deltas])


def native_statics(samples: np.ndarray, rate: int) -> np.ndarray:
    import kaldi_native_fbank

    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    online = kaldi_native_fbank.OnlineMfcc(options)
    online.accept_waveform(rate, (samples * 32768).tolist())
    online.input_finished()
    return np.array([online.get_frame(t) for t in range(online.num_frames_ready)])


def scipy_statics(rate: int) -> Callable[[np.ndarray], np.ndarray]:
    """The same statics through scipy.fft in float32 blocks: what our FFT kernel has to beat."""
    window, hop = MelSettings().frame_samples(rate)
    size = 1 << (window - 1).bit_length()
    taper = (32768 * np.hanning(window) ** 0.85).astype(np.float32)
    bank = filter_bank(MelSettings(), rate, size).T.astype(np.float32, order="C")
    lifter = 1 + 11 * np.sin(np.pi * np.arange(13) / 22)
    cosines = (scipy.fft.dct(np.eye(23), norm="ortho")[:, :13] * lifter).astype(np.float32)
    padded = np.zeros((128, size), np.float32)

    @numba.njit(fastmath=True)
    def framed(samples, start, count, padded, energies):
        for t in range(count):
            x, row = samples[(start + t) * hop :], padded[t]
            total = energy = np.float32(0)
            for n in range(window):
                total += x[n]
            mean = total / np.float32(window)
            for n in range(window):
                energy += (x[n] - mean) * (x[n] - mean)
            for n in range(window - 1):
                row[n + 1] = (x[n + 1] - mean - np.float32(0.97) * (x[n] - mean)) * taper[n + 1]
            energies[t] = np.log(max(energy * 32768.0**2, 2.0**-23))

    @numba.njit(fastmath=True)
    def power(parts):
        out = np.empty(len(parts) // 2, np.float32)
        for n in range(len(out)):
            out[n] = parts[2 * n] * parts[2 * n] + parts[2 * n + 1] * parts[2 * n + 1]
        return out

    def extract(samples: np.ndarray) -> np.ndarray:
        out = np.empty((1 + (len(samples) - window) // hop, 13), np.float32)
        energies = np.empty(len(out), np.float32)
        for start in range(0, len(out), 128):
            count = min(128, len(out) - start)
            framed(samples, start, count, padded, energies[start:])
            spectrum = scipy.fft.rfft(padded[:count]).view(np.float32).ravel()
            bands = power(spectrum).reshape(count, -1) @ bank
            out[start : start + count] = np.log(np.maximum(bands, 2.0**-23)) @ cosines
        out[:, 0] = energies
        return out

    return extract


def over(extract, inputs: list) -> Job:
    def job() -> None:
        for each in inputs:
            extract(each)

    return job


def arrays(title: str, clips: list[np.ndarray], rate: int) -> Row:
    tools = {
        OURS: partial(features, sample_rate=rate),
        STATICS: partial(mfcc, sample_rate=rate),
        TWIN: scipy_statics(rate),
        "librosa": partial(librosa_features, rate=rate),
        "librosa statics": partial(librosa_statics, rate=rate),
    }
    twin = tools[TWIN](clips[0])
    np.testing.assert_allclose(twin, mfcc(clips[0], rate), atol=0.01)
    if installed("kaldi_native_fbank"):
        tools["kaldi-native-fbank"] = partial(native_statics, rate=rate)
    if installed("auvux"):
        from auvux import dsp

        dsp.set_num_threads(1)
        tools["auvux-dsp"] = dsp.MFCC(**sizes(rate))
    jobs = {name: over(tool, clips) for name, tool in tools.items()}
    return Row("features", title, best_seconds(jobs), sum(map(len, clips)) / rate)


def files(title: str, paths: list[Path], seconds: float) -> Row:
    twin = scipy_statics(read_audio(paths[0])[1])
    jobs = {
        OURS: over(features, paths),
        STATICS: over(mfcc, paths),
        TWIN: over(lambda path: twin(read_audio(path)[0]), paths),
        "librosa": over(lambda p: librosa_features(*librosa.load(p, sr=None)), paths),
    }
    return Row("features", title, best_seconds(jobs, 4), seconds)


def save(clips: list[np.ndarray], rate: int, folder: Path, suffix: str) -> list[Path]:
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{n}.{suffix}" for n in range(len(clips))]
    for path, clip in zip(paths, clips):
        soundfile.write(path, clip, rate)
    return paths


def load(folder: Path, step: int) -> tuple[list[Path], list[np.ndarray]]:
    paths = [folder / name for name in audio_files(folder)[::step]]
    return paths, [read_audio(path)[0] for path in paths]


def rows() -> Iterator[Row]:
    digit_paths, digits = load(fetch("fsdd"), 6)
    some = load(fetch("an4"), 5)[1]
    yield arrays("arrays of 0.4 s, 8 kHz", digits, 8000)
    yield arrays("arrays of 2.7 s", some, 16000)
    yield arrays("one array of 10 minutes", [np.concatenate(some)], 16000)
    yield files("WAV files of 0.4 s, 8 kHz", digit_paths, sum(map(len, digits)) / 8000)
    for suffix in "wav", "flac":
        with tempfile.TemporaryDirectory() as scratch:
            saved = save(some, 16000, Path(scratch), suffix)
            yield files(f"{suffix.upper()} files of 2.7 s", saved, sum(map(len, some)) / 16000)
