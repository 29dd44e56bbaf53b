"""Synthesise the demo corpus: strings of one to five digits, spoken by espeak-ng.

    python data/make_demo.py [FOLDER]

A speaker is one espeak-ng voice variant with one accent, a usual rate and pitch, and a microphone
of its own. No variant is in both parts. The same seed and espeak-ng version give the same samples.
"""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import lfilter

SEED = 0
RATE = 8000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# British English is "en": under the name "en-gb", espeak-ng ignores the variant.
ACCENTS = ("en-us", "en", "en-gb-x-rp", "en-gb-x-gbclan", "en-029")
# Each part's voice variants, and how many strings each of them says.
PARTS = {
    "train": (
        "m1 m2 m3 m5 m7 m8 f1 f3 f5 klatt klatt3 adam Andy Annie aunty benjamin Denis linda max "
        "steph",
        25,
    ),
    "test": ("m4 m6 f2 f4 klatt2 belinda edward Michael", 15),
}


def speak(words: list[str], voice: str, pace: float, pitch: float, rng) -> np.ndarray:
    """The words at about that many a minute, now and then with a pause between two."""
    text = "".join(word + (", " if rng.random() < 0.12 else " ") for word in words[:-1]) + words[-1]
    pace, pitch = round(pace * rng.uniform(0.85, 1.15)), round(pitch + rng.uniform(-10, 10))
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", str(pace), "-p", str(pitch), "-a", "60"]
    wave = subprocess.run([*command, text], capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wave))
    audible = np.flatnonzero(np.abs(samples) > 0.003 * np.abs(samples).max())
    return soxr.resample(samples[audible[0] : audible[-1] + 1], rate, RATE)


def record(speech: np.ndarray, tilt: float, rng) -> np.ndarray:
    """Speech through a tilted channel, between pauses, in coloured noise 12 to 30 dB below it."""
    speech = lfilter([1, tilt], [1], speech)
    clean = np.pad(speech, rng.integers(0.05 * RATE, 0.25 * RATE, 2))
    noise = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(len(clean)))
    mixed = clean + noise * speech.std() / noise.std() * 10 ** (-rng.uniform(12, 30) / 20)
    return mixed * rng.uniform(0.35, 0.95) / np.abs(mixed).max()


def main(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    for part, (variants, n_strings) in PARTS.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        rows = [("path", "text", "speaker")]
        for number, variant in enumerate(variants.split()):
            voice, speaker = f"{ACCENTS[number % len(ACCENTS)]}+{variant}", variant.lower()
            pace, pitch, tilt = rng.uniform(145, 200), rng.uniform(30, 70), rng.uniform(-0.6, 0.4)
            for index in range(n_strings):
                words = rng.choice(DIGITS, 1 + index % 5).tolist()
                samples = record(speak(words, voice, pace, pitch, rng), tilt, rng)
                path = f"{part}/{speaker}_{index:02}.flac"
                # Eight bits halve the size, and their rounding is below the added noise.
                soundfile.write(folder / path, samples, RATE, "PCM_S8")
                rows.append((path, " ".join(words), speaker))
        with open(folder / f"{part}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "demo")
