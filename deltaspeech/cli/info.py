"""`deltaspeech info`"""

from pathlib import Path

from click import argument, command

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import fail_with, showing_progress
from deltaspeech.errors import InputError


@command
@argument(
    "paths",
    type=PATH,
    nargs=-1,
    required=True,
    help="Audio files, feature files, corpora or models.",
)
@options.modules
@options.pattern
@options.tier
def info(paths: tuple[Path, ...], pattern: str | None, tier: tuple[str, ...]) -> None:
    """Describe an audio file, feature file, corpus or model.

    \b
    Example:
      deltaspeech info recordings/ words.model
    """
    problems = []
    with showing_progress():
        for path in paths:
            try:
                print(ds.info(path, pattern, tier))
            except InputError as error:
                problems.append(str(error))
    fail_with(problems, "inputs could not be read")
