"""`ds.compare`: training several systems on the same audio, and testing them on the same audio."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from deltaspeech.acoustic.systems import model_class
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.errors import InputError
from deltaspeech.experiment.comparison import Comparison
from deltaspeech.experiment.grid import grid_of
from deltaspeech.experiment.postponing import hand_over
from deltaspeech.experiment.reference import REFERENCE, check_installed
from deltaspeech.experiment.result_files import claim_results
from deltaspeech.experiment.sweep import Sweep, run_sweep
from deltaspeech.experiment.trial import Experiment
from deltaspeech.language.extension import Dictionary
from deltaspeech.runtime.files import PathLike, check_writable
from deltaspeech.runtime.outputs import guarding
from deltaspeech.training.settings import Settings

DEFAULT_SYSTEMS = ("hmm", "hmm+z", "trajectory", "arhmm", "lds", "hmm-statics")


def compare(
    train: Corpus | PathLike,
    test: Corpus | PathLike | None = None,
    systems: Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    dev: Corpus | PathLike | None = None,
    folds: int | str | None = None,
    lexicon: Dictionary | None = None,
    lm: PathLike | None = None,
    pattern: str | None = None,
    tier: TierNames = None,
    settings: Settings | Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    note: str = "",
    vary: Mapping[str, Any] | None = None,
    noise: PathLike | None = None,
    force: bool = False,
) -> Comparison | Sweep:
    """Train and test each system and its control.

    The arguments that `train` has too mean the same here.

    Parameters
    ----------
    test
        Without it, a fifth of `train` is held out: whole speakers if it can be.
    out
        A folder for the results, and for finished stages, from which an interrupted call resumes.
    folds
        Cross-validate on `train` instead: a number of folds, or ``"speakers"`` to leave out each.
    note
        A sentence about the data, shown wherever the results are.
    vary
        Values to try, such as ``{"mixtures": [1, 2, 4], "seed": [0, 1]}``, for any setting, for
        `train_fraction` and for `snr`. The result is then a `Sweep` over every combination.
    noise
        A folder of recordings to mix into the test audio, at each `snr`: decibels, or ``"clean"``.
    force
        Replace files in `out` that deltaspeech did not write, or that were changed since.
    """
    names = _checked(DEFAULT_SYSTEMS if systems is None else systems)
    if out is not None:
        check_writable(Path(out) / "results.json")
    experiment = Experiment(
        train, test, dev, folds, lexicon, lm, pattern, tier, noise, names, settings, note, out,
        jobs, scheduler,
    )  # fmt: skip
    hand_over(experiment, vary)
    with guarding(force=force), ExitStack() as stack:
        if vary is not None and (grid := grid_of(vary)):
            return run_sweep([({}, experiment)], grid)
        (trial,) = experiment.trials([{}], stack)
        if out is not None:
            claim_results(out, trial.systems, len(trial.splits))
        comparison = trial.run(trial.plan())
        if out is not None:
            comparison.write(out)
    return comparison


def _checked(systems: Sequence[str]) -> list[str]:
    listed = systems.split(",") if isinstance(systems, str) else systems
    names = list(dict.fromkeys(name.strip() for name in listed if name.strip()))
    if not names:
        raise InputError("systems: name at least one")
    for name in names:
        if name == REFERENCE:
            check_installed()
        else:
            model_class(name)
    return names
