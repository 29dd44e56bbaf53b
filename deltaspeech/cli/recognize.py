"""`deltaspeech recognize`"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import fail_with, showing_progress
from deltaspeech.errors import InputError

if TYPE_CHECKING:
    from deltaspeech.recognizer.live import RecognitionStream
    from deltaspeech.recognizer.results import Recognition

_STDIN = Path("-")
_FIELDS = "confidence", "words", "alternatives"
_HEADERS = b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM", b"NIST", b".snd", b"ID3\3", b"ID3\4"


@command
@options.model
@argument(
    "inputs",
    type=PATH,
    nargs=-1,
    required=True,
    metavar="INPUT...",
    help="Audio files or corpora, or - for live audio on stdin.",
)
@options.as_json
@option(
    "--reject", default=0.0, metavar="P", help="Print no words under this confidence, from 0 to 1."
)
@option("--sample-rate", type=int, metavar="HZ", help="The rate of the 16-bit mono PCM on stdin.")
@options.lexicon
@options.lm
@option("--phrases", type=PATH, metavar="FILE", help="Hear only these sentences, one on each line.")
@options.assignments("Change a search setting.", "search.KEY=VALUE")
@options.modules
@options.pattern
@options.tier
@options.jobs
@options.scheduler
def recognize(
    model: Path,
    inputs: tuple[Path, ...],
    as_json: bool,
    reject: float,
    sample_rate: int | None,
    lexicon: Path | None,
    lm: Path | None,
    phrases: Path | None,
    assignments: tuple[str, ...],
    **passed_on: Any,
) -> None:
    """Print each recording's id and the words in it.

    \b
    Examples:
      deltaspeech recognize words.model clip.wav
      deltaspeech recognize words.model new/ --json --reject 0.5
      arecord -q -t raw -f S16_LE -r 16000 | deltaspeech recognize words.model - --sample-rate 16000
    """
    if _STDIN in inputs and (inputs[1:] or sample_rate is None):
        raise InputError("- reads 16-bit mono PCM from stdin; give it alone, with --sample-rate")
    if _STDIN not in inputs and sample_rate is not None:
        raise InputError("--sample-rate is for the input -; a file states its own rate")
    with showing_progress():
        settings = options.settings_of(assignments)
        recognizer = ds.load(model).using(
            lexicon=lexicon, lm=lm, phrases=phrases, settings=settings
        )
        if sample_rate is None:
            results: Any = recognizer.transcribe(list(inputs), reject=reject, **passed_on)
        else:
            results = _heard(recognizer.stream(sample_rate, reject=reject))
    errors = []
    for result in results:
        if result.error and sample_rate is not None:
            print(f"warning: at {result.start:.1f} s: {result.error}", file=sys.stderr)
        if result.error:
            errors.append(result.error)
        elif as_json:
            record = _record(result) if sample_rate is None else _stretch_record(result)
            print(json.dumps(record, ensure_ascii=False), flush=True)
        else:
            print(result.id, *result.text.split(), flush=True)
    fail_with(errors, "not recognised")


def _heard(stream: RecognitionStream) -> Iterator[Recognition]:
    """Recognise stdin, taking whatever has arrived without waiting for a full buffer."""
    import numpy as np

    stdin: Any = sys.stdin.buffer
    data = stdin.read(4)
    if data in _HEADERS:
        raise InputError(
            "stdin holds an audio file with a header, not raw PCM; give the file's name, "
            "or ask for raw samples, as with arecord -t raw or ffmpeg -f s16le"
        )
    while True:
        whole = len(data) // 2
        yield from stream.push(np.frombuffer(data, "<i2", whole))
        if not (more := stdin.read1(1 << 16)):
            break
        data = data[2 * whole :] + more
    yield from stream.flush()


def _record(result: Recognition) -> dict[str, Any]:
    cut = {"stretches": list(map(_stretch_record, result.stretches))} if result.stretches else {}
    return result.record(*_FIELDS) | cut


def _stretch_record(stretch: Recognition) -> dict[str, Any]:
    return stretch.record("start", "end", *_FIELDS)
