"""Finding and running recipes: scripts that define ``recipe(data=None, ..., **options)``."""

import inspect
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deltaspeech.errors import InputError
from deltaspeech.experiment.grid import grid_of, points_of
from deltaspeech.experiment.postponing import experiment_of
from deltaspeech.experiment.sweep import run_sweep
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import bundled
from deltaspeech.runtime.outputs import guarding

_PASS_ON = "it must take **options and pass them on to ds.compare"


def run(
    recipe: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    systems: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    vary: Mapping[str, Any] | None = None,
    force: bool = False,
    **options: Any,
) -> Any:
    """Run a bundled recipe by name, or a copy by its path. Results go to `out`, or exp/NAME.

    Settings that the recipe names as parameters, such as fsdd's `split`, go to it. The others, and
    `options` such as `jobs`, reach `compare`. `vary` may hold either kind. `force` holds for all
    that the recipe has deltaspeech write, so the recipe need not pass it on.

    To vary its own settings, the recipe is run at each of their values as far as its call of
    `compare`. Those comparisons are then run as one sweep.
    """
    known = {path.stem: path for path in sorted(bundled("recipes").glob("*.py"))}
    script = known.get(str(recipe), Path(recipe))
    if script.suffix != ".py" or not script.is_file():
        raise InputError(
            f"no recipe is called {recipe}; choose from {', '.join(known)}, or a .py file"
        )
    function = runpy.run_path(str(script)).get("recipe")
    if not callable(function):
        raise InputError(f"{script}: defines no function called recipe")
    parameters = inspect.signature(function).parameters
    named = parameters.keys() - {"data", "out", "systems", "settings", "options"}
    if options.get("noise") is not None:
        named -= {"snr"}  # It is the level of that noise.
    rest = dict(settings or {})
    own = {key: rest.pop(key) for key in named & rest.keys()}
    if systems is not None:
        options["systems"] = systems
    out = Path("exp", script.stem) if out is None else out
    arguments = {"data": data, "out": out, "settings": rest, **own, **options}
    grid = {} if vary is None else grid_of(vary)
    try:
        inspect.signature(function).bind(**arguments | ({"vary": grid} if grid else {}))
    except TypeError as error:
        raise InputError(f"{script}: recipe() {error}; {_PASS_ON}") from None
    with guarding(script, data, force=force):
        if not grid:
            return function(**arguments)
        if not named & grid.keys():
            return function(**arguments, vary=grid)
        points = points_of({key: values for key, values in grid.items() if key in named})
        experiments = []
        for point in points:
            if (experiment := experiment_of(function, {**arguments, **point})) is None:
                raise InputError(f"{script}: {_PASS_ON}")
            experiments.append((point, experiment))
        return run_sweep(experiments, grid)
