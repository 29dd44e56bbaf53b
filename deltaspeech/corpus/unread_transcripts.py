"""Finding the files that look like transcripts and are not read, so that they can be named."""

import os
import posixpath
import re
from pathlib import Path

from deltaspeech.corpus.folders import normalize_name
from deltaspeech.corpus.problems import some
from deltaspeech.corpus.transcripts import EXPORT_ADVICE
from deltaspeech.errors import InputError

_UNREAD_EXTENSIONS = (
    "eaf cha trs exb par flextext antx ass ssa sbv sub smi ttml dfxp lrc scc stl itt doc docx odt "
    "rtf pdf pages trn trans"
)
UNREAD_SUFFIXES = frozenset(f".{extension}" for extension in _UNREAD_EXTENSIONS.split())

_TRANSCRIPT = re.compile(
    r"\.(textgrid|lab|rec|wrd|phn|mlf|stm|ctm|trn|trans|srt|vtt|eaf|trs|cha|exb|par|words|phones"
    r"|flextext|ass|ssa|sbv|ttml|dfxp|lrc)$"
    r"|transcri|^(text|prompts?|sentences?|utterances?)(\.\w+)?$|^metadata\.parquet$|\.done\.data$"
)
_TEXT = re.compile(r"^[^.]*$|\.(txt|text|csv|tsv|psv|jsonl?|xml|ya?ml|list|lst)$")
_DOCUMENT = re.compile(r"\.(docx?|rtf|odt|pdf|pages|stl|xlsx?|ods)$")
# Text files that tools leave beside a recording, and that hold no transcript.
_ANALYSIS = re.compile(r"\.(md5|sha\d*|xmp|cue|log|f0|pm|pitch(tier)?|formant|intensity|svg|rttm)$")
_TEXT_FIELD = re.compile(
    r"""(?im)(?:^|["'<,;\t])(?:text|transcri\w+|words?|sentence)(?:["'>,;\t:]|\s*$)"""
)
_ABOUT = re.compile(r"readme|licen[cs]e|copying|changelog|citation")
PATTERN_ADVICE = "If the folders are the words: --pattern '{text}/*.wav'"
_SAMPLED = 1 << 16  # bytes of a file that are searched for the names of recordings


class UnreadTranscriptError(InputError):
    """A directory's recordings are readable, but their transcripts are in a format that is not."""


def check_unread_formats(directory: Path, names: list[str], files: list[str]) -> None:
    """Raise if one of `files` is the transcript of one of the untranscribed recordings `names`."""
    stems = set(map(_stem, names)) if files else set()
    unread_files = []
    for file in files if stems else ():
        suffix = os.path.splitext(file)[1].lower()
        if not _is_named_after(file, stems):
            continue
        is_structured = suffix in (".json", ".xml", ".csv", ".tsv")
        if suffix in UNREAD_SUFFIXES or (
            is_structured and _TEXT_FIELD.search(_read_start(directory / file))
        ):
            unread_files.append(file)
    if unread_files:
        message = (
            f"{directory}: transcripts seem to be in {some(unread_files)}, in a format that is not "
            f"read; {EXPORT_ADVICE}"
        )
        has_word_layout = any(name.count("/") == 1 for name in names)
        raise UnreadTranscriptError(f"{message}. {PATTERN_ADVICE}" if has_word_layout else message)


def _is_named_after(file: str, stems: set[str]) -> bool:
    """Test whether `file` is one of `stems` with one or more extensions."""
    stem = _stem(file)
    return stem in stems or _stem(stem) in stems or stem.partition(".")[0] in stems


def find_transcript_candidates(folder: Path, names: list[str], others: list[str]) -> list[str]:
    """Return the files that look like transcripts, by their names or by listing the recordings."""
    stems = set(map(_stem, names)) if others else set()
    found = []
    for file in others:
        name = posixpath.basename(file).lower()
        if _ABOUT.match(name):
            continue
        is_named_alike = _is_named_after(file, stems)
        if _TRANSCRIPT.search(name) or (_DOCUMENT.search(name) and is_named_alike):
            found.append(file)
        elif _TEXT.search(name):
            if is_named_alike or _says_more_than_names(folder / file, stems):
                found.append(file)
        elif is_named_alike and not _ANALYSIS.search(name) and _has_words(folder / file):
            found.append(file)
    return found


def _read_start(path: Path) -> str:
    """Return the first `_SAMPLED` bytes as text, or an empty string if `path` is unreadable."""
    try:
        if not path.is_file():
            return ""
        with open(path, "rb") as file:
            return file.read(_SAMPLED).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def _has_words(path: Path) -> bool:
    """Test whether `path` is a text file with words, unlike an image or a column of numbers."""
    text = _read_start(path)
    return "\0" not in text and re.search(r"[^\W\d_]{2}", text) is not None


def _says_more_than_names(path: Path, stems: set[str]) -> bool:
    """Test whether lines name recordings and hold more, which a bare list of files does not."""
    text = _read_start(path).replace("\0", "")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    hits = 0
    for line in lines:
        cells = [cell.strip() for cell in re.split(r"""[\t,;|"'<>]|: """, line) if cell.strip()]
        words = re.findall(r"[^\s()]+", line)
        if len(cells) > 1 or (len(words) > 1 and _stem(line) not in stems):
            hits += any(_stem(each) in stems for each in (*cells, *words[:1], *words[-1:]))
    return hits >= min(max(len(lines) / 4, 1), len(stems))


def _stem(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2]
    return normalize_name(os.path.splitext(name)[0]).lower()
