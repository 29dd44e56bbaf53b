"""`deltaspeech run`"""

from pathlib import Path
from typing import Any

from click import argument, command, option

import deltaspeech as ds
from deltaspeech.cli import options
from deltaspeech.cli.options import PATH
from deltaspeech.cli.terminal import showing_progress


@command
@argument(
    "recipe", help="demo, fsdd, an4, arctic, librispeech, synthesis, williams, or a .py file."
)
@option(
    "--data", type=PATH, metavar="DIR", help="The corpus's folder. Default: find or download it."
)
@options.out("DIR", "For results. Default: exp/RECIPE.", required=False)
@options.systems
@options.assignments()
@options.vary
@options.noise
@options.seed
@options.jobs
@options.scheduler
@options.force
def run(
    systems: str | None,
    assignments: tuple[str, ...],
    vary: tuple[str, ...],
    noise: Path | None,
    seed: int | None,
    scheduler: str | None,
    **passed_on: Any,
) -> None:
    """Run a recipe: train and compare systems on a public corpus.

    \b
    Examples:
      deltaspeech run demo
      deltaspeech run fsdd --set split=speakers --systems hmm,trajectory
      deltaspeech run an4 --systems hmm --vary mixtures=1,2,4 --vary seed=0,1
    """
    given = {"scheduler": scheduler, "noise": noise, "vary": options.varied(vary)}
    passed_on |= {key: each for key, each in given.items() if each}  # A recipe may not take them.
    names = None if systems is None else systems.split(",")
    with showing_progress():
        result = ds.run(systems=names, settings=options.settings_of(assignments, seed), **passed_on)
    print(result)
