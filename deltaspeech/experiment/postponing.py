"""How `run` learns what a recipe would compare, so as to check a whole sweep before it starts."""

from collections.abc import Callable, Mapping
from typing import Any

from deltaspeech.experiment.trial import Experiment

_REQUEST: Mapping[
    str, Any
] = {}  # It travels through the recipe as `vary`, and is known by identity.


class _Postponed(BaseException):
    """Carries an experiment out of a recipe, past any ``except Exception`` there."""


def experiment_of(recipe: Callable[..., Any], arguments: Mapping[str, Any]) -> Experiment | None:
    """Run a recipe up to the call of `compare` that gets its options, and return what that asks.

    Return None if it makes no such call.
    """
    try:
        recipe(**arguments, vary=_REQUEST)
    except _Postponed as postponed:
        return postponed.args[0]
    return None


def hand_over(experiment: Experiment, vary: Mapping[str, Any] | None) -> None:
    """Leave the recipe for `experiment_of`, if that is where `vary` came from."""
    if vary is _REQUEST:
        raise _Postponed(experiment)
