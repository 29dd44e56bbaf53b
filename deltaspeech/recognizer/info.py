"""Saying what an audio file, feature file, corpus or model holds."""

import math
import os
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.folders import is_audio
from deltaspeech.corpus.given_features import count_statics
from deltaspeech.corpus.headers import measure
from deltaspeech.corpus.problems import listing, some
from deltaspeech.corpus.survey import describe
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.formats.features import archive_entries, read_stored, split_location
from deltaspeech.formats.names import format_of
from deltaspeech.formats.stored import Stored
from deltaspeech.frontend.audio import audio_info, open_audio
from deltaspeech.runtime.arrays import as_frames
from deltaspeech.runtime.files import PathLike

if TYPE_CHECKING:
    from deltaspeech.acoustic.protocol import Model
    from deltaspeech.recognizer.confidence import Calibration


def info(path: PathLike, pattern: str | None = None, tier: TierNames = None) -> str:
    """Describe a file or corpus in a few lines. `pattern` and `tier` are as in `Corpus.load`."""
    file, entry = split_location(os.fspath(path))
    kind = None if os.path.isdir(path) else format_of(file)
    if kind in ("ark", "npz") and entry is None:
        lines = _archive(path)
    elif kind:
        stored = read_stored(file, entry)
        lines = _features(f"{path}: features, {len(stored.values):,} frames", stored)
    elif is_audio(file) and not os.path.isdir(path):
        lines = _audio(path)
    elif Path(path).suffix == ".model" or _is_model(path):
        lines = _model(path)
    else:
        lines = _corpus(Corpus.load(path, pattern, tier))
    return "\n  ".join(lines)


def _audio(path: PathLike) -> list[str]:
    header = audio_info(path)
    with open_audio(path) as (blocks, _):
        peak = max(float(np.abs(block).max(initial=0)) for block in blocks)
    channels = "mono" if header.channels == 1 else f"{header.channels} channels"
    return [
        f"{path}: audio, {header.encoding}",
        f"{header.sample_rate} Hz, {channels}, {_duration(header.seconds)}",
        f"peak {20 * math.log10(peak):.1f} dB of full scale" if peak else "digital silence",
    ]


def _features(title: str, stored: Stored) -> list[str]:
    width = as_frames(stored.values, title).shape[1]
    lines = [title, f"{width} columns of {stored.values.dtype}"]
    if "_N" not in stored.kind and (n_statics := count_statics([stored])) < width:
        lines[-1] += f": {n_statics} statics and their deltas"
    if stored.kind:
        lines.append(f"HTK kind {stored.kind}, a frame every {1000 * (stored.hop or 0):g} ms")
    return lines


def _archive(path: PathLike) -> list[str]:
    names, widths, frames, longest = [], set(), 0, np.empty((0, 0))
    for name, _, values in archive_entries(path):
        names.append(name if name.isprintable() else ascii(name))
        widths.add(values.shape[1])
        frames, longest = frames + len(values), max(longest, values, key=len)
    title = f"{path}: features, {frames:,} frames"
    lines = _features(title, Stored(longest))
    if len(widths) > 1:
        lines[1] = f"from {min(widths)} to {max(widths)} columns"
    return [*lines, f"{len(names):,} {'matrices' if names[1:] else 'matrix'}: {some(names)}"]


def _corpus(corpus: Corpus) -> list[str]:
    measured, problems = measure(corpus)
    lines = [describe(corpus)]
    if measured:
        seconds = [each.seconds for each in measured]
        kinds = Counter(
            f"of {each.columns} feature columns" if each.columns else f"at {each.sample_rate} Hz"
            for each in measured
        )
        lines += [
            f"{_duration(sum(seconds))}, each {min(seconds):.2f} to {max(seconds):.2f} s",
            some([f"{count:,} {kind}" for kind, count in kinds.most_common()]),
        ]
    if problems:
        lines.append("unusable: " + listing("recordings", [each.message for each in problems]))
    return lines


def _is_model(path: PathLike) -> bool:
    try:
        if not os.path.isfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            return "index.json" in archive.namelist()
    except zipfile.BadZipFile, OSError:
        return False


def _model(path: PathLike) -> list[str]:
    from deltaspeech.recognizer.recognizer import load

    recognizer = load(path)
    first_pass, words = recognizer.first_pass, recognizer.vocabulary
    lexicon, adapted = first_pass.lexicon, first_pass.unadapted is not None
    mixtures = first_pass.hmm.mixtures
    return [
        f"{path}: model, system {recognizer.system}",
        f"takes {first_pass.front_end.needs}, a frame every {1000 * first_pass.front_end.hop:g} ms",
        f"{len(words):,} words: {some(words, 12)}",
        "one word a clip" if first_pass.grammar.is_isolated else "connected words",
        f"{len(lexicon.units) - 1:,} units ({lexicon.kind}) and silence",
        f"first pass: {len(mixtures.first) - 1:,} states, {len(mixtures.weights):,} Gaussians "
        f"over {mixtures.means.shape[1]} columns, {mixtures.parameters:,} parameters",
        *([] if recognizer.system == "hmm" else _own_size(recognizer.system, recognizer.model)),
        "adapts to labelled speakers" if adapted else "treats each clip alone",
        *_format_error_rates(recognizer.calibration),
    ]


def _format_error_rates(calibration: Calibration | None) -> list[str]:
    if calibration is None or calibration.error_rates is None:
        return []
    rows = [
        f"  {threshold:8g}  {false_rejects:13.1%}  {false_accepts:13.1%}"
        for threshold, false_rejects, false_accepts in calibration.error_rates
    ]
    title = "estimated on held-out training clips, and on the same with their words unknown:"
    return [title, "  --reject  false rejects  false accepts", *rows]


def _own_size(system: str, model: Model) -> list[str]:
    """Return a line with the number of parameters, or none if a user's model does not count."""
    try:
        return [f"{system}: {model.parameters:,} parameters"]
    except NotImplementedError:
        return []


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2f} s"
    return f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
