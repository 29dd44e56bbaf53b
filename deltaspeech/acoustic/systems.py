"""The systems that can be trained and compared, by name."""

import os
import sys
from importlib import import_module
from types import ModuleType

from deltaspeech.acoustic.protocol import FrameModel, Model, PathModel
from deltaspeech.errors import InputError

# Each class is in the file named after its system, with _ in place of + or -.
SYSTEMS = {
    "hmm": "HMM",
    "hmm+z": "NormalizedHMM",
    "trajectory": "Trajectory",
    "arhmm": "SwitchingAR",
    "lds": "SwitchingLDS",
    "hmm+sat": "SpeakerAdapted",
    "combined": "Combined",
    "hmm+mmi": "DiscriminativeHMM",
    "trajectory+mmi": "DiscriminativeTrajectory",
    "hybrid": "Hybrid",
    "hmm-statics": "StaticsHMM",
    "hmm+full": "FullHMM",
    "trajectory+full": "FullTrajectory",
    "hmm+fa": "FactorAnalysedHMM",
    "arhmm-0": "MemorylessAR",
    "combined-control": "CombinedControl",
}


def home_of(system: str) -> str:
    """The module of a built-in system."""
    return f"{__package__}.{system.replace('+', '_').replace('-', '_')}"


def model_class(system: str) -> type[Model]:
    """The class of a built-in system, or of a user's ``module:Class``, ready to train."""
    kind = _named(system)
    kind.check_installed()
    return kind


def _named(system: str) -> type[Model]:
    if system in SYSTEMS:
        return getattr(import_module(home_of(system)), SYSTEMS[system])
    module, _, name = system.partition(":")
    if not name.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(
            f"no system is called {system!r}; choose from {', '.join(SYSTEMS)}, or module:Class"
        )
    found = getattr(import_own(module), name, None)
    if not (isinstance(found, type) and issubclass(found, FrameModel | PathModel)):
        raise InputError(f"{system}: expected a subclass of ds.FrameModel or ds.PathModel")
    return found


def import_own(name: str) -> ModuleType:
    """Import a module that the user has named, as ``mine``, ``mine.py`` or ``mine:Class``."""
    module = name.partition(":")[0].removesuffix(".py")
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(
            f"{name}: expected the name of a module in this folder or on Python's path"
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{name}: {error}") from None
