"""Transcripts listed by their recordings' names: LibriSpeech and LJSpeech."""

import os
import posixpath
from pathlib import Path

from deltaspeech.corpus.folders import audio_by_stem, find_file, is_audio, normalize_name
from deltaspeech.corpus.lines import numbered_lines, read_table
from deltaspeech.corpus.problems import Faults, warn_of_unused
from deltaspeech.corpus.utterance import Found, Utterance, escape_id
from deltaspeech.errors import InputError

CHAPTER_SUFFIX = ".trans.txt"


def read_librispeech(folder: Path, names: list[str], chapters: list[str]) -> Found:
    """Read ``SPEAKER-CHAPTER.trans.txt`` files, which have a line ``id words`` per recording."""
    texts, faults, root = dict[str, str | None](), Faults(), folder.absolute()
    for chapter in chapters:
        table = read_table(folder / chapter, faults, lambda _, rest: " ".join(rest.split()))
        for name, text in table.items():
            texts[normalize_name(posixpath.join(posixpath.dirname(chapter), name))] = text
    faults.check(folder)
    utterances = []
    for name in names:
        stem = os.path.splitext(name)[0]
        own = escape_id(posixpath.basename(stem))
        speaker = own.partition("-")[0] if "-" in own else None
        text = texts.pop(normalize_name(stem), None) or None
        utterances.append(Utterance(own, root / name, text, speaker))
    warn_of_unused(folder, list(texts))
    return Found("LibriSpeech", utterances)


def read_ljspeech(metadata: Path, first_line: int = 1) -> Found:
    """Read lines of ``id|text|text with its numbers spelt out``, without a header or quoting.

    The audio is in ``wavs/``. Corpora that copy the layout may leave the last field out, give a
    path for the id, or have a speaker in place of either text. Lines before `first_line` are a
    title.
    """
    root, faults, utterances = Path(os.path.abspath(metadata)).parent, Faults(), []
    lines = [(number, line) for number, line in numbered_lines(metadata) if number >= first_line]
    rows = {number: row for number, line in lines if (row := _fields(line))}
    if rows and rows[min(rows)][0].lower() in ("id", "file", "filename", "name"):
        del rows[min(rows)]
    speaker_at = _speaker_column(list(rows.values()))
    home = root / "wavs" if os.path.isdir(root / "wavs") else root
    audio = audio_by_stem(home)
    for number, row in rows.items():
        with faults.at(metadata, number):
            if len(row) not in (2, 3) or not row[0]:
                raise InputError(f"expected id|text or id|text|text, got {'|'.join(row)[:60]!r}")
            speaker = row.pop(speaker_at) if speaker_at else root.name
            written = row[0].replace("\\", "/")
            stem = os.path.splitext(written)[0] if is_audio(written) else written
            path = audio.get(normalize_name(stem.removeprefix("wavs/")))
            if path is None:
                path = find_file(written, [root]) if is_audio(written) else home / f"{stem}.wav"
            text = row[-1] or row[1] or None
            utterances.append(Utterance(escape_id(stem), path, text, speaker or None))
    faults.check(metadata)
    if not utterances:
        raise InputError(f"{metadata}: there are no rows of utterances")
    return Found("LJSpeech", utterances)


def _fields(line: str) -> list[str]:
    """Return the fields of a line. Quotes are a spreadsheet's only if the id has them too."""
    if not line.removeprefix("sep=").strip("|"):
        return []
    fields = [" ".join(field.split()) for field in line.split("|")]
    if line.startswith('"'):
        fields = [f.removeprefix('"').removesuffix('"').replace('""', '"') for f in fields]
    return fields if any(fields[3:]) else fields[:3]


def _speaker_column(rows: list[list[str]]) -> int | None:
    """Find the text column that is really the speaker: it has few values, all single words."""
    if all(len(row) == 3 for row in rows):
        for column in 1, 2:
            own, other = ({row[n] for row in rows} for n in (column, 3 - column))
            if 2 * len(own) <= len(other) and all(len(value.split()) == 1 for value in own):
                return column
    return None
