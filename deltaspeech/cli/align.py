"""`deltaspeech align`"""

from pathlib import Path
from typing import Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import fail_with, showing_progress


@command
@options.model
@argument("corpus", type=PATH, help="Recordings with their transcripts.")
@options.out("DIR", "For the alignments.")
@option("--format", default="textgrid", help="textgrid, ctm, srt or vtt.")
@options.lexicon
@option("--language", metavar="CODE", help="For numerals and case, such as en or tr.")
@options.modules
@options.pattern
@options.tier
@options.jobs
@options.scheduler
@options.force
def align(model: Path, corpus: Path, out: Path, **passed_on: Any) -> None:
    """Find the times of each transcript's words and phones.

    \b
    Example:
      deltaspeech align speech.model corpus.csv -o aligned
    """
    with showing_progress():
        results = ds.align(model, corpus, out, **passed_on)
    problems = [result.error for result in results if result.error]
    print(f"{len(results) - len(problems)} of {len(results)} utterances aligned in {out}")
    fail_with(problems, "not aligned")
