"""Arguments and options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click import argument, option

from deltaspeech.errors import InputError

PATH = click.Path(readable=False, path_type=Path)  # The library says what is wrong with a file.


def _import_modules(_: click.Context, __: click.Parameter, names: Iterable[str]) -> None:
    for name in names:
        from deltaspeech.acoustic.systems import import_own

        import_own(name)


model = argument("model", type=PATH, help="A model file written by train.")
systems = option(
    "--systems", metavar="A,B", help="Systems to compare, such as hmm,trajectory, or module:Class."
)
dev = option(
    "--dev", type=PATH, metavar="CORPUS",
    help="Choose weights on this. Default: a cut from the training set.",
)  # fmt: skip
lexicon = option("--lexicon", type=PATH, metavar="FILE", help="A pronunciation dictionary.")
lm = option("--lm", type=PATH, metavar="FILE", help="An ARPA language model.")
pattern = option(
    "--pattern", metavar="P",
    help="Where a folder's paths hold labels, as in '{speaker}/{text}_*.wav'.",
)  # fmt: skip
tier = option(
    "--tier",
    multiple=True,
    metavar="NAME",
    help="Read this annotation tier, or these subtitles, as in en for talk.en.vtt. Repeatable.",
)
vary = option(
    "--vary", multiple=True, metavar="KEY=A,B",
    help="Try each value of a setting, seed, train_fraction or snr. Repeatable.",
)  # fmt: skip
noise = option(
    "--noise", type=PATH, metavar="FOLDER",
    help="Recordings to mix into the test audio, at each snr.",
)  # fmt: skip
seed = option("--seed", type=int, metavar="N", help="For splits and initial values. Default: 0.")
jobs = option("--jobs", type=int, metavar="N", help="Threads. Default: one for each core.")
scheduler = option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead of locally."
)
force = option(
    "--force", is_flag=True,
    help="Replace files that you wrote or changed. Inputs are never replaced.",
)  # fmt: skip
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
# The option acts as it is parsed, so a command that loads a model has only to declare it.
modules = option(
    "--module", multiple=True, metavar="NAME", callback=_import_modules, expose_value=False,
    help="Import this module of yours, which defines the model's class.",
)  # fmt: skip


def out(metavar: str, help: str, required: bool = True) -> Callable[[Any], Any]:
    return option("-o", "--out", type=PATH, metavar=metavar, required=required, help=help)


def assignments(
    help: str = "Change a setting, as in states=8.", metavar: str = "KEY=VALUE"
) -> Callable[[Any], Any]:
    return option(
        "--set", "assignments", multiple=True, metavar=metavar, help=f"{help} Repeatable."
    )


def settings_of(assignments: Iterable[str], seed: int | None = None) -> dict[str, str]:
    """Return the text of each value that `--set` and `--seed` give, by key."""
    settings = {} if seed is None else {"seed": str(seed)}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set: expected key=value, got {assignment!r}")
        settings[key.strip()] = value
    return settings


def varied(assignments: Iterable[str]) -> dict[str, str]:
    """Return the text of the values that `--vary` gives, by key."""
    found = {}
    for assignment in assignments:
        key, equals, values = map(str.strip, assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--vary: expected key=A,B,C, got {assignment!r}")
        if key in found:
            raise InputError(f"--vary: {key} is given twice; list all its values at once")
        found[key] = values
    return found
