"""Kaldi data directories: ``wav.scp`` or ``feats.scp``, ``text``, ``utt2spk`` and ``segments``."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from deltaspeech.corpus.folders import find_file, normalize_name
from deltaspeech.corpus.headers import MAX_OVERSHOOT, header_of
from deltaspeech.corpus.lines import read_table
from deltaspeech.corpus.problems import Faults, some, warn_of_unused
from deltaspeech.corpus.scp_commands import decoded_by, refusal
from deltaspeech.corpus.utterance import Found, Utterance, as_seconds, check_stretch
from deltaspeech.errors import InputError
from deltaspeech.formats.features import split_location
from deltaspeech.runtime.progress import log

SCRIPTS = ("wav.scp", "feats.scp")


def read_kaldi(script: Path) -> Found:
    """Read an scp file. One of the `SCRIPTS` is joined by id to the tables beside it."""
    folder, faults = script.parent, Faults()
    # Kaldi's paths start from where its recipe is run, which is usually above data/PART.
    here = Path(os.path.abspath(folder))
    bases = [here, Path.cwd(), *here.parents[:3]]
    utterances = read_table(script, faults, lambda name, rest: _located(name, rest, bases))
    if not utterances:
        faults.check(script)
        raise InputError(f"{script}: the file is empty")
    strays: tuple[str, ...] = ()
    if script.name == "wav.scp" and (folder / "segments").exists():
        whole = utterances
        parse_segment = partial(_segment, whole=whole, ids=_index_ids(whole))
        utterances = read_table(folder / "segments", faults, parse_segment)
        used = {each.path for each in utterances.values() if each}
        strays = tuple(str(e.path) for e in whole.values() if e and e.path not in used)
    texts, speakers = (
        _labels(folder / name, utterances, faults) if script.name in SCRIPTS else {}
        for name in ("text", "utt2spk")
    )
    faults.check(folder)
    if not utterances:
        raise InputError(f"{folder / 'segments'}: the file is empty")
    labelled = [
        replace(each, text=texts.get(name), speaker=speakers.get(name) or None)
        for name, each in utterances.items()
        if each
    ]
    return Found(f"Kaldi, {script.name}", labelled, strays)


def _index_ids(ids: Iterable[str]) -> dict[str, str]:
    """Map each id's NFC form to the id, since ids that come from file names may be in NFD."""
    return {normalize_name(name): name for name in ids}


def _labels(path: Path, utterances: dict, faults: Faults) -> dict[str, str | None]:
    if not path.exists():
        return {}
    labels = read_table(path, faults, lambda _, rest: " ".join(rest.split()))
    if labels.keys() != utterances.keys():
        ids = _index_ids(utterances.keys() - labels.keys())
        labels = {ids.get(normalize_name(name), name): label for name, label in labels.items()}
    warn_of_unused(path, [name for name in labels if name not in utterances])
    if missing := [name for name in utterances if name not in labels]:
        log.warning(f"{path}: has no line for {some(missing)}")
    return labels


def _located(name: str, written: str, bases: list[Path]) -> Utterance:
    if written.startswith("|") or written == "-":
        raise refusal("names no file to read")
    if written.endswith("|"):
        file, start, end, channel, rate = decoded_by(written[:-1])
        path = find_file(file, bases)
        if rate and (header := header_of(path)) and header.sample_rate != rate:
            raise refusal(f"resamples from {header.sample_rate} to {rate:g} Hz")
        return Utterance(name, path, start=start, end=end, channel=channel)
    if not written:
        raise InputError(f"expected an id and a path, got only {name[:60]!r}")
    file, entry = split_location(written.strip('"').replace("\\", "/"))
    if entry is None and re.search(r":\d+(\[[\d:,]*\])?$", file):
        raise InputError(
            "an offset must follow a name that ends in .ark, and a range must be like [0:99] or "
            "[0:99,0:12]; copy-feats writes such an archive"
        )
    return Utterance(name, find_file(file, bases), entry=entry)


def _segment(
    name: str, rest: str, whole: dict[str, Utterance | None], ids: dict[str, str]
) -> Utterance | None:
    if len(fields := rest.split()) not in (3, 4) or fields[3:] not in ([], ["0"], ["1"]):
        raise InputError(f"expected an id, a recording, a start and an end, got {rest[:60]!r}")
    if fields[0] not in whole:
        fields[0] = ids.get(normalize_name(fields[0]), fields[0])
    if fields[0] not in whole:
        raise InputError(f"wav.scp has no recording {fields[0]}")
    start = as_seconds(fields[1], "the start")
    end = None if re.fullmatch(r"-1(\.0*)?", fields[2]) else as_seconds(fields[2], "the end")
    check_stretch(start, end)
    if not (recording := whole[fields[0]]):
        return None
    # The recording may itself be one channel, or a stretch, of its file.
    channel = int(fields[3]) if fields[3:] and recording.channel is None else recording.channel
    start, end = recording.start + start, recording.end if end is None else recording.start + end
    if end and recording.end:
        if start >= recording.end or end > recording.end + MAX_OVERSHOOT:
            raise InputError(f"it runs past the end of {fields[0]}, as wav.scp cuts that")
        end = min(end, recording.end)
    return replace(recording, id=name, start=start, end=end, channel=channel, recording=fields[0])
