"""Entries of ``wav.scp`` that are shell commands. They are understood or refused, never run."""

import getopt
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from deltaspeech.corpus.utterance import as_seconds, check_stretch
from deltaspeech.errors import InputError


class Decoded(NamedTuple):
    """The audio that a command would write. `rate` is the sample rate that it asks for, in Hz."""

    file: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    rate: float | None = None


# Options that leave the sound as it is, each with a pattern for its value.
_SOX_INPUT = {"-t": r"(?!raw|[suf]\d|[ua]l$|s[bwl]$)\w+"}
_SOX_OUTPUT = {
    "-t": r"\.?wav|wavpcm", "-b": "16|24|32", "-e": "signed.*|float.*", "-c": "1", "-r": r"[\d.]+k?"
}  # fmt: skip
_FFMPEG = {
    "-i": ".+", "-f": "wav", "-ac": "1", "-ar": r"[\d.]+k?", "-acodec": "pcm_s16le",
    "-c:a": "pcm_s16le", "-v": ".+", "-loglevel": ".+",
}  # fmt: skip


def decoded_by(command: str) -> Decoded:
    """Parse a command that only decodes one file, given without its closing ``|``."""
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"|\\ """, "", command)
    try:
        if not re.search(r"[|;&<>$`*?()]", unquoted):
            program, *words = shlex.split(re.sub(r"\\(?! )", "/", command))
            if reader := _PROGRAMS.get(program.rpartition("/")[2].removesuffix(".exe")):
                return reader(words)
    except InputError:
        raise
    except ValueError, KeyError, getopt.GetoptError:
        pass
    raise refusal("does more than decode one file")


def refusal(reason: str) -> InputError:
    return InputError(
        f"this shell command {reason}, and commands are never run; give the audio file's own path "
        "(FLAC, SPHERE and other rates are read as they are), or save the command's output"
    )


# Each reader raises ValueError or KeyError at whatever it does not know to be harmless.


def _cat(words: list[str]) -> Decoded:
    _, (file,) = getopt.getopt(words, "")
    return Decoded(file)


def _flac(words: list[str]) -> Decoded:
    long = ["decode", "stdout", "silent", "totally-silent", "force"]
    options, (file,) = getopt.gnu_getopt(words, "cdsf", long)
    if not {"-d", "--decode"} & dict(options).keys():
        raise ValueError
    return Decoded(file)


def _sph2pipe(words: list[str]) -> Decoded:
    """``-c`` counts channels from 1, and ``-t START:END`` is in seconds, with either left out."""
    pairs, (file,) = getopt.gnu_getopt(words, "puaf:c:t:")
    options = dict(pairs)
    first, last = options.get("-t", ":").split(":")
    start, end = as_seconds(first or "0", "-t"), as_seconds(last, "-t") if last else None
    check_stretch(start, end)
    return Decoded(file, start, end, {None: None, "1": 0, "2": 1}[options.get("-c")])


def _sox(words: list[str]) -> Decoded:
    """Parse ``sox [OPTIONS] FILE [OPTIONS] -``.

    Its only allowed effect is ``remix N``, a channel.
    """
    words = [word for word in words if not re.fullmatch(r"-[qRDG]|-V\d?", word)]
    _, (file, *words) = _options(words, _SOX_INPUT)
    options, (output, *effects) = _options(words, _SOX_OUTPUT)
    if output != "-" or not re.fullmatch(r"(remix [1-9]\d?)?", " ".join(effects)):
        raise ValueError
    channel = int(effects[1]) - 1 if effects else None
    return Decoded(file, channel=channel, rate=_hertz(options.get("-r")))


def _ffmpeg(words: list[str]) -> Decoded:
    words = [word for word in words if word not in ("-nostdin", "-hide_banner", "-y", "-vn")]
    options, (output,) = _options(words, _FFMPEG)
    if output not in ("-", "pipe:", "pipe:1") or words.count("-i") != 1:
        raise ValueError
    return Decoded(options["-i"], rate=_hertz(options.get("-ar")))


def _options(words: list[str], allowed: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the leading options with their values, and the words after them."""
    options = {}
    while words and words[0].startswith("-") and words[0] != "-":
        option, value, *words = words
        if not re.fullmatch(allowed[option], value):
            raise ValueError
        options[option] = value
    return options, words


def _hertz(rate: str | None) -> float | None:
    return float(rate.replace("k", "e3")) if rate else None


_PROGRAMS: dict[str, Callable[[list[str]], Decoded]] = {
    "cat": _cat, "ffmpeg": _ffmpeg, "flac": _flac, "sox": _sox, "sph2pipe": _sph2pipe
}  # fmt: skip
