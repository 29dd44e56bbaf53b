"""`deltaspeech compare`"""

from typing import Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import showing_progress


@command
@argument("train", type=PATH, help="The training corpus.")
@argument("test", type=PATH, required=False, help="Default: a fifth of TRAIN.")
@options.out("DIR", "For the results.")
@options.systems
@options.dev
@option(
    "--folds", metavar="K", help="Cross-validate on TRAIN: K folds, or 'speakers' for one each."
)
@options.lexicon
@options.lm
@options.pattern
@options.tier
@options.assignments()
@options.vary
@options.noise
@options.seed
@options.jobs
@options.scheduler
@options.force
def compare(
    folds: str | None,
    assignments: tuple[str, ...],
    vary: tuple[str, ...],
    seed: int | None,
    **passed_on: Any,
) -> None:
    """Train several systems on your corpus, and compare them.

    \b
    Examples:
      deltaspeech compare train.csv test.csv -o results
      deltaspeech compare clips/ --folds 5 --systems hmm,trajectory -o results
      deltaspeech compare clips/ --noise noises/ --vary snr=clean,10,5 -o results
    """
    cuts = int(folds) if folds and folds.isdecimal() else folds
    settings, grid = options.settings_of(assignments, seed), options.varied(vary)
    with showing_progress():
        comparison = ds.compare(folds=cuts, settings=settings, vary=grid, **passed_on)
    print(comparison)
