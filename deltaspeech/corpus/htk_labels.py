"""The syntax of HTK labels: quoted and escaped strings, scores, states and phone contexts."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from deltaspeech.errors import InputError

_STRING = r""""(?:\\.|[^"\\])+"(?!\S)|'(?:\\.|[^'\\])+'(?!\S)|(?:\\.|\S)++"""
_FIELD = re.compile(_STRING)
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
# A name, then nothing, or a score and any auxiliary fields.
SCORED_NAME = re.compile(
    rf"(?:{_STRING})(?P<score>\s+(?:-\d+|-?\d+\.\d+)(?:[eE][-+]?\d+)?(?:\s.*)?)?"
)
_STATE_SUFFIX = re.compile(r"(.+)\[(\d+)\]")
_TRIPHONE = re.compile(r"[^-+]+-([^-+]+)\+[^-+].*")
_BIPHONE = re.compile(r"[^-+]+-([^-+]+)|([^-+]+)\+[^-+]+")


def parse_htk_names(lines: Iterable[str]) -> list[str]:
    """Return the names in ``[start [end]] name [score] {auxname [auxscore]}`` lines.

    Only the first alternative is read, and its lowest level above HMM states.

    Parameters
    ----------
    lines
        The non-blank lines of one transcription.
    """
    rows = []
    for line in takewhile("///".__ne__, lines):
        fields = _FIELD.findall(line)
        if len(fields) > 1 and _NUMBER.fullmatch(fields[-1]) and not fields[-1].isdigit():
            fields.pop()  # The score, so that a numeral before it is the name.
        time_count = len(list(takewhile(_NUMBER.fullmatch, fields[:-1][:2])))
        name, *auxiliary_fields = fields[time_count:]
        rows.append([name, *(field for field in auxiliary_fields if not _NUMBER.fullmatch(field))])
    if rows and rows[0][1:] and all(re.fullmatch(r"s\d+", row[0]) for row in rows):
        rows = [row[1:] for row in rows if row[1:]]
    return _merge_states([unescape_htk_string(row[0]) for row in rows])


def unescape_htk_string(field: str) -> str:
    """Remove the quotes around `field`, and decode its backslash and octal escapes as UTF-8."""
    if len(field) > 2 and field[0] == field[-1] and field[0] in "\"'":
        field = field[1:-1]
    return decode_htk_escapes(field, rb".")


def decode_htk_escapes(field: str, escapable: bytes) -> str:
    """Decode the octal escapes in `field` as UTF-8, and its escaped characters, in one pass.

    Parameters
    ----------
    field
        A string without its quotes.
    escapable
        A pattern for the characters that a backslash escapes. Other backslashes are kept.
    """
    if "\\" not in field:
        return field
    pattern = rb"\\(?:([0-3][0-7]{2})|(%b))" % escapable
    data = re.sub(pattern, lambda match: match[2] or bytes([int(match[1], 8)]), field.encode())
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InputError(f"the octal escapes in {field[:60]} are not UTF-8") from None


def _merge_states(names: list[str]) -> list[str]:
    """Replace each run such as ``a[2] a[3] a[4]`` by its model, if all `names` are states."""
    states = [
        (match[1], int(match[2])) for name in names if (match := _STATE_SUFFIX.fullmatch(name))
    ]
    if len(states) < len(names):
        return names
    return [
        model
        for (previous_model, previous_index), (model, index) in pairwise([("", 0), *states])
        if model != previous_model or index <= previous_index
    ]


def remove_contexts(labels: Sequence[str]) -> list[str]:
    """Reduce HTK triphones (``a-b+c``) and HTS full-context labels to their centre phones.

    Parameters
    ----------
    labels
        All labels of a transcript, without silences. Unless at least half have a context, they
        are returned unchanged, as ``well-known`` and TIMIT's ``ax-h`` must be.
    """
    if not any("+" in label for label in labels):
        return list(labels)
    matches = [_TRIPHONE.fullmatch(label) or _BIPHONE.fullmatch(label) for label in labels]
    has_triphone = any(match and match.re is _TRIPHONE for match in matches)
    has_biphone_pair = any("+" in a and a.replace("+", "-") == b for a, b in pairwise(labels))
    if not (has_triphone or has_biphone_pair) or 2 * matches.count(None) > len(labels):
        return list(labels)
    return [
        match[match.lastindex or 0] if match else label for label, match in zip(labels, matches)
    ]
