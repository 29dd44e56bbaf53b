"""Corpora listed one utterance a row: CSV, TSV or JSON Lines."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from deltaspeech.corpus.folders import find_file, is_audio
from deltaspeech.corpus.lines import numbered_lines, plain_text
from deltaspeech.corpus.problems import Faults
from deltaspeech.corpus.time_columns import end_after, stretch_of, time_column
from deltaspeech.corpus.transcript_lists import read_ljspeech
from deltaspeech.corpus.utterance import Found, Utterance, escape_id, path_id
from deltaspeech.errors import InputError
from deltaspeech.formats.features import split_location

_COLUMNS = ("path", "text", "speaker", "id", "start", "end", "channel")
# Other headings for the columns, without separators. The first that a table has is used.
_ALIASES = {
    "path": "audiofilepath filename wavfilename audiofile filepath audiopath wavpath wavfile "
    "audiofilename fname relativepath soundfile file audio wav recording clip",
    "text": "sentence transcript transcription normalizedtext word phrase prompt label",
    "speaker": "speakerid clientid speakername spk spkid talker",
}
_ALIAS_COLUMNS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_SEPARATORS = ",\t;|"
_FOOTER = re.compile(r"(?i)(?:grand )?totals?:?|```")
_MAX_TITLE_LINES = 30
_COMMON_VOICE = frozenset(["client_id", "up_votes"])
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_manifest(manifest: Path) -> Found:
    """Read an utterance from every row, or raise one error that lists all the faulty rows."""
    if manifest.suffix.lower() in (".jsonl", ".json"):
        return Found("JSON Lines", _collect(manifest, numbered_lines(manifest), _json_fields))
    text = plain_text(manifest)
    title_line_count = _count_title_lines(text)
    text = "\n" * title_line_count + text.split("\n", title_line_count)[-1]
    first = text.lstrip().partition("\n")[0]
    if re.match(r"[^,;\t]*\|", first):
        headings = first.replace('"', "").lower().split("|")
        if "path" not in _names(tuple(headings)) or headings[0].strip() in ("file", "filename"):
            return read_ljspeech(manifest, title_line_count + 1)
        separator = "|"
    else:
        separator = max(",\t;", key=first.count)
    # Common Voice quotes nothing, so a sentence may open with a double quote and never close it.
    if separator == "\t" and _COMMON_VOICE.intersection(_names(tuple(first.split("\t")))):
        return _read_table(manifest, _unquoted_rows(text), separator)
    return _read_table(manifest, _rows(manifest, text, separator), separator)


def _count_title_lines(text: str) -> int:
    """Return the number of lines above the header, such as a title or Excel's ``sep=;``.

    The header is the line above the first recording that names a path column and the most others.
    A list of ``id|text`` needs no header, and starts at its first line with two fields.
    """
    column_counts = {}
    pipe_indices = []
    for index, line in islice(enumerate(io.StringIO(text)), _MAX_TITLE_LINES):
        cells = [cell.strip().strip('"') for cell in re.split(f"[{_SEPARATORS}]", line)]
        if re.match(r"[^,;\t]+\|\s*[^|\s]", line):
            pipe_indices.append(index)
        if "path" in (names := _names(tuple(cells))):
            column_counts[index] = sum(name in _COLUMNS for name in names)
        elif any(map(is_audio, cells)) and (column_counts or sum(map(bool, cells)) > 1):
            break
    if column_counts and (max(column_counts.values()) > 1 or not pipe_indices):
        return max(column_counts, key=lambda index: (column_counts[index], index))
    return pipe_indices[0] if pipe_indices else 0


def _read_table(manifest: Path, rows: Iterator[tuple[int, list[str]]], separator: str) -> Found:
    header_line, headings = next(rows, (1, []))
    header = _header(manifest, header_line, headings)
    path_index = header.index("path")
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    decimal_commas = [name for name in header if separator == ";" and time_column(name)]

    def fields(cells: list[str]) -> dict[str, str]:
        if any(cells[len(header) :]):
            raise InputError(
                f"{len(cells)} fields under {len(header)} headings; "
                "put text that holds the separator in double quotes"
            )
        row = dict(zip(header, cells))
        return row | {name: row[name].replace(",", ".") for name in decimal_commas if name in row}

    def is_data_row(cells: list[str]) -> bool:
        """Exclude a spreadsheet's total, a code fence, and the header of an appended table."""
        if _FOOTER.fullmatch(cells[0]):
            return path_index < len(cells) and "." in cells[path_index]
        return cells != headings

    data_rows = (row for row in rows if is_data_row(row[1]))
    return Found("a table", _collect(manifest, data_rows, fields))


def _collect[Row](
    manifest: Path, rows: Iterable[tuple[int, Row]], fields: Callable[[Row], dict[str, str]]
) -> list[Utterance]:
    utterances, faults, lines = [], Faults(), dict[str, int]()
    folder = manifest.absolute().parent
    # Common Voice keeps its audio in clips/, and leaves that out of its paths.
    bases = [folder, folder / "clips"] if os.path.isdir(folder / "clips") else [folder]
    for line, row in rows:
        with faults.at(manifest, line):
            utterance = _utterance(fields(row), bases)
            if lines.setdefault(utterance.id, line) != line:
                raise InputError(
                    f"line {lines[utterance.id]} already has the id {utterance.id}; "
                    "remove one row, or give them different ids in an id column"
                )
            utterances.append(utterance)
    faults.check(manifest)
    if not utterances:
        raise InputError(f"{manifest}: there are no rows of utterances")
    return utterances


def _json_fields(line: str) -> dict[str, str]:
    try:
        record = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        record = getattr(error, "msg", "nested too deeply")
    if not isinstance(record, dict):
        raise InputError(
            'expected one object a line, such as {"audio_filepath": "a.wav", "text": "yes"} '
            f"({str(record)[:60]})"
        )
    row = {}
    for name, value in zip(_names(tuple(record)), record.values()):
        if (name in _COLUMNS or time_column(name)) and value is not None:
            if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
                raise InputError(f"{name} must be text or a number, not {value!r:.60}")
            row[name] = value.strip()
    return row


@lru_cache(maxsize=256)
def _names(headings: tuple[str, ...]) -> tuple[str, ...]:
    """Put headings in snake case, and read an alias as its column if that column is absent."""
    names = ["_".join(heading.lower().split()) for heading in headings]
    keys = [re.sub(r"[-_.]", "", name) for name in names]
    for alias, name in _ALIAS_COLUMNS.items():
        if alias in keys and name not in names:
            names[keys.index(alias)] = name
    return tuple(names)


def _unquoted_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows of an unquoted TSV. Only cells that a spreadsheet quoted lose their quotes."""
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in line.split("\t")]
        if '""' in line:
            cells = [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
        if any(cells):
            yield number, cells


def _rows(manifest: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield (line, cells) for the rows that are not blank."""
    # The transcript of some hours is longer than the cell that `csv` allows by default.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quote would silently swallow the rows after it.
            if reader.line_num > line and any(separator in c.partition("\n")[2] for c in cells):
                raise csv.Error("a double quote opens here and runs on over the next rows")
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{manifest}, line {line}: {error}") from None


def _header(manifest: Path, line: int, cells: list[str]) -> tuple[str, ...]:
    if not cells:
        raise InputError(f"{manifest}: the file is empty")
    header = _names(tuple(cells))
    if "path" not in header or any(map(is_audio, cells)):
        raise InputError(
            f"{manifest}, line {line}: expected a header such as path,text,speaker, "
            f"but found {','.join(cells)[:80]!r}"
        )
    for name in (*_COLUMNS, *filter(time_column, header)):
        if header.count(name) > 1:
            raise InputError(f"{manifest}, line {line}: two columns are headed {name}")
    return header


def _utterance(row: dict[str, str], bases: list[Path]) -> Utterance:
    if not (written := row.get("path", "").replace("\\", "/")):
        raise InputError("the path is empty")
    start, end, duration = stretch_of(row)
    channel = row.get("channel", "")
    if not re.fullmatch("[0-9]{0,3}", channel):
        raise InputError(f"channel must be a number counted from 0, not {channel[:40]!r}")
    file, entry = split_location(written)
    name = escape_id(row.get("id", "")) or "".join([
        path_id(file),
        "" if entry is None else escape_id(f":{entry}"),
        f"#{channel}" if channel else "",
        f"@{start:.3f}" if start or end else "",
    ])  # fmt: skip
    path = find_file(file, bases)
    if duration:
        end = end_after(duration, path)
    text, speaker = " ".join(row.get("text", "").split()) or None, row.get("speaker") or None
    return Utterance(
        name, path, text, speaker, start, end, entry, int(channel) if channel else None
    )
