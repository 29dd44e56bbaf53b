"""Reading back-off n-gram models from ARPA files."""

import gzip
import io
import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.language.ngrams import MAX_ORDER, NGrams
from deltaspeech.language.symbols import predicted_word
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.ragged import Ragged, offsets_of

MAX_NGRAMS = 5_000_000
MAX_WORDS = 250_000
_MAX_CHARACTERS = 100 * MAX_NGRAMS  # once unzipped
_BLOCK = 1 << 20  # characters that are read at once; a line may be as long
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_FIELD = re.compile(r"[^ \t]+")  # Any other whitespace, such as U+00A0, is part of a word.
_NEVER = -99  # as a log probability
_PAST_THE_LIMIT = (
    f"the limit is order {MAX_ORDER}, {MAX_WORDS:,} words and {MAX_NGRAMS:,} n-grams; "
    "prune the model"
)

# How other files that are given as language models begin, and what to do about each.
_USE_SOURCE = "give the ARPA file that it was made from"
_NOT_ARPA = {
    rb"Trie Language Model|.{4}Darpa Trigram LM": (
        "a binary Sphinx language model; convert it with "
        "'sphinx_lm_convert -i FILE -o FILE.arpa -ofmt arpa'"
    ),
    rb"mmap lm ": f"a binary KenLM language model; {_USE_SOURCE}",
    rb"\xd6\xfd\xb2\x7e": f"a binary OpenFst language model or graph; {_USE_SOURCE}",
    rb"SRILM_BINARY|Q?blmt|\0B<": f"a binary SRILM, IRSTLM or Kaldi language model; {_USE_SOURCE}",
    rb"BZh\d|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd": "compressed, but not by gzip; unpack it",
    # UTF-16 and UTF-32 have NULs too, and get the message about encodings.
    rb"(?!\xff\xfe|\xfe\xff|\0\0\xfe\xff).*\0\0": "a binary file, not an ARPA language model",
}


class _Numbering(dict[str, int]):
    """Gives each word the next number when it is first looked up."""

    def __missing__(self, word: str) -> int:
        if len(self) == MAX_WORDS:
            raise InputError(_PAST_THE_LIMIT)
        return self.setdefault(word, len(self))


class _Entries:
    """The n-grams read so far, with their words and base-10 logs as the file has them."""

    def __init__(self) -> None:
        self.numbering = _Numbering()
        self.words, self.orders, self.logs = array("i"), array("b"), array("d")

    def add(self, line: str, order: int) -> None:
        # `str.split` is faster, and the only printable whitespace is the ASCII space.
        is_plain = line.isascii() or line.replace("\t", " ").isprintable()
        fields = line.split() if is_plain else _FIELD.findall(line)
        try:
            probability = float(fields[0])
            back_off = 0.0 if len(fields) == order + 1 else float(fields[order + 1])
        except ValueError, IndexError:
            probability = back_off = math.nan
        if len(fields) > order + 2 or not (probability <= 1e-3 and back_off < 1e3):
            raise InputError(
                f"expected a log probability, {order} words and an optional back-off weight, "
                f"got {line[:60]!r}"
            )
        self.words.extend(map(self.numbering.__getitem__, fields[1 : order + 1]))
        self.orders.append(order)
        self.logs.append(probability)
        self.logs.append(back_off)

    def ngrams(self, highest_order: int, normalize: Callable[[str], str]) -> NGrams:
        """A word that normalises to nothing, or to several, goes with its n-grams."""
        words = tuple(predicted_word(word, normalize) for word in self.numbering)
        orders, (probability, back_off) = np.array(self.orders), np.reshape(self.logs, (-1, 2)).T
        return NGrams(
            words,
            Ragged(np.asarray(self.words), offsets_of(orders)),
            math.log(10) * np.where(probability > _NEVER, probability, -np.inf),
            math.log(10) * np.where(orders < highest_order, np.maximum(back_off, _NEVER), 0.0),
        ).among(word for word in words if word.split() == [word])


def read_arpa(path: PathLike, normalize: Callable[[str], str] = str) -> NGrams:
    """Read an ARPA file, plain or gzipped, and pass its words through `normalize`."""
    entries, declared = _Entries(), Counter[int]()
    order, ended = -1, False  # Order 0 is the header, and what comes before it is a comment.
    is_respaced = False  # whether the header shows that an editor replaced the ASCII spaces
    for number, raw_line in enumerate(chain.from_iterable(_blocks(path)), 1):
        line = raw_line.strip()
        if order < 0 or ended or not line or line[0] == "#":
            order = 0 if line == "\\data\\" else order
            continue
        try:
            if line[0] == "\\" and (section := re.fullmatch(r"\\([1-9]\d?)-grams:", line)):
                order = int(section[1])
            elif line == "\\end\\" or len(entries.orders) > MAX_NGRAMS:
                if +declared != Counter(entries.orders) or not declared[1]:
                    raise InputError("the n-grams do not add up to the header's counts")
                ended = True  # The rest is still read, for gzip's checksum.
            elif order:
                entries.add(" ".join(line.split()) if is_respaced else raw_line, order)
            else:
                _declare(line, declared)
                is_respaced = not line.isascii()
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not ended:
        missing = "\\data\\" if order < 0 else "\\end\\"
        raise InputError(f"{path}: not a whole ARPA language model: it has no {missing} line")
    return entries.ngrams(max(declared), normalize)


def _blocks(path: PathLike) -> Iterator[list[str]]:
    """Yield the lines a block at a time, so that too large a model is refused at its header."""
    try:
        with open(path, "rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=file) if zipped else file
            _check_not_binary(stream.peek(64)[:64], path)
            with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
                n_characters = n_lines = 0
                while block := text.read(_BLOCK) + text.readline(_BLOCK):
                    n_characters += len(block)
                    if n_characters > _MAX_CHARACTERS:
                        raise InputError(f"{path}: far too large: {_PAST_THE_LIMIT}")
                    if fault := _NOT_TEXT.search(block):
                        number = n_lines + block.count("\n", 0, fault.start()) + 1
                        raise InputError(f"{path}, line {number}: not UTF-8 text; save it as UTF-8")
                    lines = block.removesuffix("\n").split("\n")
                    n_lines += len(lines)
                    yield lines
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: a damaged gzip file ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _check_not_binary(head: bytes, path: PathLike) -> None:
    for signature, cause in _NOT_ARPA.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{path}: {cause}")


def _declare(line: str, declared: Counter[int]) -> None:
    if not (count := re.fullmatch(r"ngram\s+(\d{1,2})\s*=\s*(\d{1,15})", line)):
        raise InputError(f"expected 'ngram N=count', got {line[:60]!r}")
    declared[int(count[1])] = int(count[2])
    order = max(+declared, default=0)
    if order > MAX_ORDER or declared[1] > MAX_WORDS or declared.total() > MAX_NGRAMS:
        raise InputError(_PAST_THE_LIMIT)
