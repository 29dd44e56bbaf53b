"""HTK master label files."""

import os
import re
from collections import Counter
from fnmatch import translate
from pathlib import Path

from deltaspeech.corpus.folders import normalize_name
from deltaspeech.corpus.htk_labels import parse_htk_names, unescape_htk_string
from deltaspeech.corpus.labels import join_labels
from deltaspeech.corpus.lines import numbered_lines
from deltaspeech.corpus.path_labels import remove_word_speakers
from deltaspeech.corpus.problems import some, warn_of_unused
from deltaspeech.corpus.utterance import Found, Utterance, path_id
from deltaspeech.errors import InputError

_PATTERN = re.compile(r""""((?:\\.|[^"\\])+)"|'((?:\\.|[^'\\])+)'|(\S+\.(?i:lab|rec))""")
_SEARCH_DEFINITION = re.compile(r"\S.*\s[-=]>\s")
# A UTF-8 sequence in octal, or an escaped quote. Any other backslash is a Windows separator.
_PATH_ESCAPE = re.compile(r"""\\3[0-7]{2}(?:\\2[0-7]{2})+|\\["' ]""")


def read_mlf(mlf: Path, directory: Path, names: list[str]) -> Found:
    """Read a master label file, which has a pattern, labels and a full stop for each entry.

    A recording gets the entry that shares the longest suffix of its path, or else the first whose
    wildcards match it.

    Parameters
    ----------
    mlf
        The master label file.
    directory, names
        The corpus directory, and the paths of its recordings relative to it.
    """
    entries = _read_entries(mlf)
    wildcards = {
        stem: re.compile(translate(stem.replace("[", "[[]")))
        for stem in entries
        if re.search(r"[*?]", stem.removeprefix("*/"))
    }
    counts = Counter(suffix for stem in entries for suffix in _list_path_suffixes(stem))
    owners = {
        suffix: stem
        for stem in entries
        for suffix in _list_path_suffixes(stem)
        if counts[suffix] == 1
    }
    root = directory.absolute()

    def find_entry(name: str) -> str | None:
        stem = normalize_name(os.path.splitext(name)[0])
        for suffix in _list_path_suffixes(stem):
            if suffix in owners:
                return owners[suffix]
        for entry, expression in wildcards.items():
            if expression.match(stem) or expression.match(f"{root.as_posix()}/{stem}"):
                return entry
        return None

    stems = {name: find_entry(name) for name in names}
    use_counts = Counter(filter(None, stems.values()))
    if not use_counts:
        raise InputError(f"{mlf}: names none of the recordings under {directory}")
    reused_stems = {stem for stem, count in use_counts.items() if count > 1} - wildcards.keys()
    if conflicts := [name for name, stem in stems.items() if stem in reused_stems]:
        raise InputError(f"{mlf}: one entry fits several recordings: {some(conflicts)}")
    warn_of_unused(mlf, [stem for stem in entries if stem not in use_counts])
    utterances = [
        Utterance(path_id(name), root / name, stem and entries[stem], os.path.dirname(name) or None)
        for name, stem in stems.items()
    ]
    return Found(f"HTK, {mlf.name}", remove_word_speakers(utterances))


def _read_entries(mlf: Path) -> dict[str, str | None]:
    """Map each entry's pattern, without its extension, to its text."""
    entries: dict[str, str | None] = {}
    stem = None
    label_lines: list[str] = []
    for number, line in numbered_lines(mlf):
        try:
            if stem is None and line != "#!MLF!#":
                stem = _parse_pattern(line)
                label_lines = []
                if stem in entries:
                    raise InputError(f"{stem} has a transcript already")
            elif stem is not None and line == ".":
                entries[stem] = join_labels(parse_htk_names(label_lines))
                stem = None
            elif line.lower().endswith(('.lab"', '.rec"')):
                break
            else:
                label_lines.append(line)
        except InputError as error:
            raise InputError(f"{mlf}, line {number}: {error}") from None
    if stem is not None:
        raise InputError(f"{mlf}: the labels of {stem} do not end in a line with a full stop")
    return entries


def _parse_pattern(line: str) -> str:
    if match := _PATTERN.fullmatch(line):
        pattern = match[match.lastindex or 0]
        pattern = _PATH_ESCAPE.sub(lambda escape: unescape_htk_string(escape[0]), pattern)
        return normalize_name(os.path.splitext(re.sub(r"\\+", "/", pattern))[0])
    if _SEARCH_DEFINITION.match(line):
        raise InputError("-> and => are not followed; put the label files beside the recordings")
    raise InputError('expected a name such as "*/a.lab"')


def _list_path_suffixes(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[index:]) for index in range(len(parts))]
