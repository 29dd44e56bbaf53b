"""Pronunciation dictionaries in the styles of CMU, Sphinx, Kaldi, MFA and HTK.

A line is ``word[(2)] [[output]] [probability...] unit... [# comment]``. One line alone cannot say
whether ``1`` is a probability or an X-SAMPA phone, so the whole file is surveyed first.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from deltaspeech.corpus.htk_labels import decode_htk_escapes
from deltaspeech.corpus.lines import numbered_lines
from deltaspeech.corpus.problems import Faults, some
from deltaspeech.errors import InputError
from deltaspeech.language.lexicon import SILENCE_NAME, SILENCES, Entries, stressed, units_of
from deltaspeech.language.symbols import boundary, is_noise, is_symbol
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.progress import log

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
# HTK quotes a word, and escapes a character with a backslash or writes its bytes in octal.
_QUOTED_WORD = re.compile(r""""((?:\\.|[^"\\\t])+)"(?=\s+\S)|'((?:\\.|[^'\\\t])+)'(?=\s+\[)""")
_WORD_ESCAPABLE = rb"[!-/:-@\[-`{-~ ]"
_UNIT_ESCAPABLE = rb"(?!)"  # Nothing: a backslash is part of many X-SAMPA phones.
_WORD = re.compile(r"(?:\\ (?=\S)|[^ \t])+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMENT = re.compile(r"^(#(\s|$)|##|;|//).*|\s(#|//|;;|;\s).*")
_OUTPUT = re.compile(r"\s\[[^\[\]]*\](?!\S)")
_COLUMN = re.compile(r"\t|\s\s")
_HEADING = re.compile(r"(head)?words?\s.*\b(pron|phon|transcription|units|ipa\b).*", re.IGNORECASE)
_SYLLABLE_MARKS = frozenset(".-|‿ˈˌ")

_VOWELS = "AA|AE|AH|AO|AW|AY|EH|ER|EY|IH|IY|OW|OY|UH|UW"
_STRESSED = re.compile(f"({_VOWELS})[012]")
_VOWEL = re.compile(f"({_VOWELS})[012]?", re.IGNORECASE)
_ARPABET = re.compile(
    f"({_VOWELS}|AXR?|IX|UX)[012]?|[BDFGKLMNPQRSTVWYZ]|[CDHJSTZW]H|NG|[DN]X|E[LMN]|[BDGKPT]CL",
    re.IGNORECASE,
)


class _Line(NamedTuple):
    number: int
    text: str  # without its comment and its output symbol, and with no space in the word
    word: str
    fields: list[str]  # after the word

    @property
    def more_words(self) -> list[str]:
        """What stands between the word and a tab, or else two spaces, apart from numbers."""
        head, tab, _ = self.text.partition("\t")
        if not tab:
            head, *rest = _COLUMN.split(self.text, maxsplit=1)
            head = head if rest else ""
        return [field for field in head.split()[1:] if not _is_probability(field)]


@dataclass(frozen=True)
class _Style:
    """What the lines of one file have in common."""

    units: frozenset[str]  # of the lines that can be read in one way only
    numbers: frozenset[str]  # the fields that are numbers, and not units
    words: frozenset[str]  # the fields that are words astray among ARPAbet phones
    weighted: bool  # every line has a probability
    tabbed: bool  # most lines have a tab after the word
    arpabet_case: Callable[[str], bool] | None  # None unless the units are ARPAbet's

    @classmethod
    def of(cls, lines: Sequence[_Line], plain: Sequence[_Line]) -> _Style:
        """Survey a file's lines, of which the `plain` ones are neither comments nor phrases."""
        counts = Counter(field for line in plain for field in line.fields)
        numbers = {field for field in counts if _NUMBER.fullmatch(field)}
        named = [field for field in counts if field not in numbers and field not in SILENCES]
        vowels = [field for field in named if _VOWEL.fullmatch(field)]
        share = sum(counts[field] for field in named if _ARPABET.fullmatch(field))
        case = None
        if vowels and share >= 0.8 * sum(counts[field] for field in named):
            case = str.isupper if max(vowels, key=counts.__getitem__).isupper() else str.islower
        digits = set() if case else set("23456789")
        if numbers and not case:
            for line in plain:
                first = next((n for n, f in enumerate(line.fields) if f not in numbers), 0)
                digits.update(field for field in line.fields[first:] if field.isdigit())
        weighted = bool(named) and all(
            line.fields[1:] and line.fields[0] in numbers for line in plain
        )
        tabbed = 2 * sum("\t" in line.text for line in plain) > len(plain)
        fields = {field for line in lines for field in line.fields}
        return cls(
            frozenset(counts),
            frozenset(filter(_NUMBER.fullmatch, fields - digits)),
            frozenset(field for field in fields if case and _is_word(field, case)),
            weighted,
            tabbed,
            case,
        )

    def are_units(self, fields: Sequence[str]) -> bool:
        return all(
            field in self.units
            or (self.arpabet_case and self.arpabet_case(field) and _ARPABET.fullmatch(field))
            for field in fields
        )


def read_dictionary(path: PathLike, normalize: Callable[[str], str] = str) -> Entries:
    """Read each word, passed through `normalize`, with its pronunciations and probabilities.

    An ARPAbet vowel is one unit whatever its stress, which would triple the vowels to be trained.
    HTK's closing ``sp`` is dropped, since silence is optional after every word anyway.
    """
    lines, style, phrases = _entry_lines(path)
    entries: dict[str, dict[tuple[str, ...], float]] = {}
    symbols: dict[str, dict[tuple[str, ...], float]] = {}
    faults = Faults()
    for line in lines:
        word = _VARIANT.sub("", line.word)
        if len(word.split()) > 1 and len(normalize(word).split()) != 1:
            phrases.append(line)
            continue
        if boundary(word) or word.lower() == "!null":
            symbols[word if word[0] == "!" else normalize(word)] = {(SILENCE_NAME,): 1.0}
            continue
        try:
            units, probability = _pronunciation(line, style)
            word = decode_htk_escapes(word, _WORD_ESCAPABLE)
        except InputError as error:
            faults.append(f"{path}, line {line.number}: {error}")
            continue
        if name := normalize(word):
            # Kaldi's !SIL normalises to sil, and must not be a way of saying a word spelt so.
            table = symbols if word[0] == "!" and units == (SILENCE_NAME,) else entries
            table.setdefault(name, {}).setdefault(units, probability)
    faults.check(path)
    if phrases:
        left_out = some([f"line {line.number}" for line in sorted(phrases)])
        log.warning("%s: left out, since a headword cannot hold a space: %s", path, left_out)
    if not entries:
        raise InputError(f"{path}: holds no pronunciations")
    return entries | {name: ways for name, ways in symbols.items() if name not in entries}


def _entry_lines(path: PathLike) -> tuple[list[_Line], _Style, list[_Line]]:
    """Return the lines that pronounce one word, their style, and those that pronounce several."""
    texts = {
        number: uncommented
        for number, text in numbered_lines(path)
        if (uncommented := _COMMENT.sub("", text).rstrip())
    }
    # Whitespace such as U+00A0 is part of a word, unless it is what most lines have after theirs.
    heads = (text.partition(" ")[0].partition("\t")[0] for text in texts.values())
    respaced_count = sum(len(head.split()) > 1 for head in heads if not head.isascii())
    is_respaced = 2 * respaced_count > len(texts)
    lines = [_parse_line(number, text, is_respaced) for number, text in texts.items()]
    if lines and _HEADING.fullmatch(lines[0].text):
        del lines[0]
    doubtful = [line for line in lines if line.word[0] in "#%" or line.more_words]
    numbers = {line.number for line in doubtful}
    style = _Style.of(lines, [line for line in lines if line.number not in numbers])
    phrases, dropped = [], set()
    for line in doubtful:
        if line.word[0] in "#%" and not (line.fields and style.are_units(line.fields[-2:])):
            dropped.add(line.number)  # a comment, unlike CMUdict's #HASH-MARK and %PERCENT
        elif (more := line.more_words) and (
            (style.tabbed and "\t" in line.text) or not style.are_units(more)
        ):
            phrases.append(line)
            dropped.add(line.number)
    return [line for line in lines if line.number not in dropped], style, phrases


def _parse_line(number: int, text: str, is_respaced: bool) -> _Line:
    """Split `text` into its word and fields. If `is_respaced`, any whitespace ends the word."""
    word = head = text.split(maxsplit=1)[0]
    if text[0] in "'\"" and (match := _QUOTED_WORD.match(text)):
        head = match[0]
        word = match[1] or match[2]
    elif not is_respaced and (match := _WORD.match(text)) and match.end() < len(text):
        word = head = match[0]
    rest = text[len(head) :]
    # A noise may be its own unit, as in "[noise] [noise]".
    if "[" in rest and not all(map(is_noise, text.split())):
        rest = _OUTPUT.sub(" ", rest, count=1)
    return _Line(number, "_".join(head.split()) + rest, word, rest.split())


def _pronunciation(line: _Line, style: _Style) -> tuple[tuple[str, ...], float]:
    """Return a line's units and their probability, or raise `InputError` with the cause."""
    word, units, probability = line.word, line.fields[:], 1.0
    if units and (units[0] in style.numbers or (style.weighted and _NUMBER.fullmatch(units[0]))):
        probability = float(units.pop(0))
        # Kaldi and MFA go on with up to three numbers about the silence around the word.
        if len(units) > 3 and all(map(_NUMBER.fullmatch, units[:3])) and units[0] in style.numbers:
            del units[:3]
        while units and units[0] in style.numbers:
            del units[0]
    if units and units[-1] == "sp":
        units = units[:-1] or [SILENCE_NAME]
    units = [unit for unit in units if unit not in _SYLLABLE_MARKS] or units
    # What a spreadsheet leaves: cells joined by commas or semicolons, quotes, decimal commas.
    exported = (
        re.search(r"[^\d,;][,;]|\d;|\d,\D", word)
        or (units and re.fullmatch(r"\d,\d+|[,;].*", units[0]))
        or (units[1:] and units[0].startswith('"') and units[-1].endswith('"'))
        or (units and re.fullmatch(r"/.+/", " ".join(units)))
    )
    got = " ".join([word, *line.fields])[:60]
    if (
        exported
        or not units
        or not 0 < probability < float("inf")
        or style.numbers.intersection(units)
    ):
        raise InputError(
            "expected a word, an optional probability such as 0.5, and units, with spaces or tabs "
            f"between them and no quotes or slashes, got {got!r}"
        )
    if "\t" in line.text:
        columns = [each.split() for each in line.text.split("\t")[1:]]
        columns = [each for each in columns if not style.numbers.issuperset(each)]
        if columns[1:] and any(each[1:] for each in columns):
            raise InputError(f"has a column besides the word, numbers and units, in {got!r}")
    astray = style.words.intersection(units)
    if astray and (units[1:] or style.tabbed) and "\t" not in line.text and not is_symbol(word):
        raise InputError(
            f"{min(astray)!r} looks like a word among the phones of {got!r}; a headword cannot "
            "hold a space, and a comment starts with #. If it is a phone, put a tab after the word"
        )
    return units_of(map(_parse_unit, units)), probability


def _is_word(field: str, case: Callable[[str], bool]) -> bool:
    """Whether a field is too long for an ARPAbet phone, or is not in the `case` of the phones."""
    if not field.isalpha() or field in SILENCES or _ARPABET.fullmatch(field):
        return False
    return len(field) > 3 or not (case(field) or field.lower() in ("spn", "nsn"))


def _is_probability(field: str) -> bool:
    """Whether the field could not be part of a headword, as the 7 of ``windows 7`` could."""
    return field == "1" or (not field.isdigit() and _NUMBER.fullmatch(field) is not None)


@cache
def _parse_unit(field: str) -> str:
    name = decode_htk_escapes(field, _UNIT_ESCAPABLE)
    return stressed(name[:-1], int(name[-1])) if _STRESSED.fullmatch(name) else name
