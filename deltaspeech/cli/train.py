"""`deltaspeech train`"""

from pathlib import Path
from typing import Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import showing_progress


@command
@argument("corpus", type=PATH, help="A manifest, or a folder of labelled recordings.")
@options.out("MODEL", "The file to write.")
@option("--system", default="hmm", metavar="NAME", help="Such as hmm or trajectory.")
@options.dev
@options.lexicon
@options.lm
@options.pattern
@options.tier
@options.assignments()
@options.seed
@options.jobs
@options.scheduler
@options.force
def train(
    corpus: Path,
    out: Path,
    system: str,
    assignments: tuple[str, ...],
    seed: int | None,
    **passed_on: Any,
) -> None:
    """Train a recogniser, and write it to one file.

    \b
    Examples:
      deltaspeech train recordings/ -o words.model
      deltaspeech train clips/ --pattern '{text}_{speaker}_*.wav' -o my.model
      deltaspeech train recordings/ --set augment=true -o sturdy.model
    """
    settings = options.settings_of(assignments, seed)
    with showing_progress():
        recognizer = ds.train(corpus, system, out=out, settings=settings, **passed_on)
    n_words, needs = len(recognizer.vocabulary), recognizer.first_pass.front_end.needs
    print(f"{out}: {system}, {n_words} word{'s' * (n_words != 1)}, for {needs}")
