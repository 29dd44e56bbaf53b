"""Aligning a corpus, and writing the times and scores to a folder."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import header_of, measure
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance, relative_ids
from deltaspeech.errors import InputError
from deltaspeech.formats.alignments import textgrid_holds, write_textgrid
from deltaspeech.formats.subtitles import Cue, build_cues, write_subtitles
from deltaspeech.language.extension import Dictionary
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.aligner import Alignment, align_utterances, moved
from deltaspeech.recognizer.recognizer import Recognizer, load
from deltaspeech.recognizer.source_text import time_source_text
from deltaspeech.recognizer.timelines import (
    Record,
    by_recording,
    format_ctm,
    recording_names,
    tiers_of,
)
from deltaspeech.runtime.files import PathLike, write_text
from deltaspeech.runtime.inputs import note_inputs
from deltaspeech.runtime.outputs import Outputs, guarding
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.record import text_digest, written_with

_SUFFIXES = {"textgrid": "TextGrid", "srt": "srt", "vtt": "vtt"}  # of the file for each recording
FORMATS = (*_SUFFIXES, "ctm")
_CTMS = ("words.ctm", "phones.ctm")
_LISTS = ("failed.txt", "mismatches.txt", "guessed.txt", "scores.jsonl")
_SHOWN, _WIDTH = 20, 160  # mismatches in the warning, and characters of each


def align(
    model: Recognizer | PathLike,
    corpus: Corpus | PathLike,
    out: PathLike,
    format: str = "textgrid",
    *,
    lexicon: Dictionary | None = None,
    language: str | None = None,
    pattern: str | None = None,
    tier: TierNames = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> list[Alignment]:
    """Align a corpus, and write the times and scores.jsonl to a directory.

    The files in `format` are on the recordings' clocks. In scores.jsonl and in the results, times
    count from the start of each utterance. Those that fail have `error` set, and are listed in
    failed.txt.

    Parameters
    ----------
    model, corpus, out
        The recogniser, the transcribed recordings and the output directory.
    format
        ``textgrid``, ``srt`` or ``vtt`` for a file per recording, or ``ctm`` for words.ctm and
        phones.ctm. Subtitles have the transcripts' own case and punctuation.
    lexicon, language
        Pronunciations and a language code that override the model's own.
    pattern, tier
        As for `Corpus.load`.
    jobs, scheduler
        The number of threads, or the address of a Dask scheduler.
    force
        Replace files that deltaspeech did not write, or that were changed.
    """
    if format not in FORMATS:
        raise InputError(f"format: expected one of {', '.join(FORMATS)}, got {format!r}")
    folder = Path(out)
    with guarding(model, corpus, lexicon, force=force):
        recognizer = model if isinstance(model, Recognizer) else load(model)
        utterances = corpus if isinstance(corpus, Corpus) else Corpus.load(corpus, pattern, tier)
        note_inputs(utterances.files)
        recordings = recording_names(utterances)
        names = relative_ids(recordings[each.id] for each in utterances)
        stems = dict(zip(names, _file_names(list(names.values()))))
        if format == "ctm":
            paths = {name: folder / name for name in _CTMS}
        else:
            paths = {name: folder / f"{stem}.{_SUFFIXES[format]}" for name, stem in stems.items()}
        claimed = list(paths.values())
        claimed += [folder / name for name in _LISTS]
        outputs = Outputs(folder, "alignments", claimed, lambda: _unrecorded(folder))
    # Version 0.1.0 named a file after each segment, and those too are of this very corpus.
    earlier = [*recordings, *relative_ids(recordings).values()]
    outputs.check_repeats({*stems.values(), *_file_names(earlier)}, _CTMS + _LISTS, "")
    first_pass = recognizer.first_pass
    results, tokenizer = align_utterances(
        first_pass, recognizer.normalize_text, utterances, lexicon, language, jobs, scheduler
    )
    done = [(each, found) for each, found in zip(utterances, results) if not found.error]
    records = [_record(each, found, recordings[each.id]) for each, found in done]
    scores = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)
    mismatches = [
        f"{recordings[each.id]} {place.start:.2f} {place.end:.2f} {place}"
        for each, found in done
        for place in moved(found.mismatches, each.start)
    ]
    guesses = sorted({f"{word}\t{units}" for each in results for word, units in each.guesses})
    # Files in other formats stay if they hold these very alignments.
    with outputs.replacing(text_digest(scores)):
        last = sorted((each for each, _ in done), key=lambda each: each.start)
        last_utterances = {recordings[utterance.id]: utterance for utterance in last}
        if format == "ctm":
            for tier in "words", "phones":
                write_text(paths[f"{tier}.ctm"], format_ctm(records, tier))
        elif format == "textgrid":
            for name, group in by_recording(records).items():
                duration = _recording_seconds(last_utterances[name])
                write_textgrid(paths[name], tiers_of(group), duration)
        else:
            for name, cues in _collect_cues(
                done, recordings, tokenizer, first_pass.lexicon
            ).items():
                duration = _recording_seconds(last_utterances[name])
                write_subtitles(paths[name], cues, format, duration)
        write_text(
            folder / "failed.txt", "".join(f"{e.id} {e.error}\n" for e in results if e.error)
        )
        for name, rows in ("mismatches.txt", mismatches), ("guessed.txt", guesses):
            if rows:
                write_text(folder / name, "".join(f"{row}\n" for row in rows))
        write_text(folder / "scores.jsonl", scores)
    if mismatches:
        heading = f"Text and speech differ in {len(mismatches):,} places, which are in "
        shown = [row[:_WIDTH] + " ..." * (len(row) > _WIDTH) for row in mismatches[:_SHOWN]]
        log.warning("%s", "\n  ".join([f"{heading}{folder / 'mismatches.txt'}:", *shown]))
    return results


def _collect_cues(
    aligned: Sequence[tuple[Utterance, Alignment]],
    recordings: Mapping[str, str],
    tokenizer: Tokenizer,
    lexicon: Lexicon,
) -> dict[str, list[Cue]]:
    """Return the subtitles of each recording, on its own clock."""
    cues = defaultdict[str, list[Cue]](list)
    for utterance, alignment in aligned:
        tokens = time_source_text(utterance.text or "", alignment, tokenizer, lexicon.is_spoken)
        utterance_cues = build_cues(tokens, utterance.speaker)
        cues[recordings[utterance.id]] += moved(utterance_cues, utterance.start)
    return cues


def _record(utterance: Utterance, found: Alignment, recording: str) -> Record:
    place = {
        "recording": recording,
        "channel": 1 + (utterance.channel or 0),
        "speaker": utterance.speaker,
        "offset": utterance.start,
    }
    return found.record("score", "words", "phones", "mismatches") | place


def _recording_seconds(utterance: Utterance) -> float:
    """The length of its audio file, or for features the time at which it ends."""
    if header := header_of(utterance.path):
        return header.seconds
    return utterance.start + sum(item.seconds for item in measure([utterance])[0])


def _unrecorded(folder: Path) -> dict[Path, str]:
    """An earlier run's files. A TextGrid counts only if it says what scores.jsonl says."""
    last = folder / "scores.jsonl"
    try:
        scores = last.read_bytes().decode() if last.is_file() else ""
        records = by_recording(json.loads(line) for line in scores.split("\n") if line)
        tiers = [tiers_of(each) for each in records.values()]
        grids = [folder / f"{name}.TextGrid" for name in _file_names(list(records))]
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return {}
    if not records:
        return {}
    found = written_with(last, [folder / name for name in _CTMS + _LISTS])
    found += [path for path, spans in zip(grids, tiers) if textgrid_holds(path, spans)]
    return dict.fromkeys(found, "unrecorded")


def _file_names(ids: Sequence[str]) -> list[str]:
    """Paths that stay inside the folder, and differ even where case does not count."""
    names: dict[str, str] = {}
    for name in ids:
        parts = PurePosixPath(name.replace("\\", "/").replace(":", "_")).parts
        stem = wanted = "/".join(part for part in parts if part.strip("/.")) or "_"
        copies = 1
        while wanted.casefold() in names:
            copies += 1
            wanted = f"{stem}-{copies}"
        names[wanted.casefold()] = wanted
    return list(names.values())
