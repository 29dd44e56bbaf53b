"""Each system's control: the same model without the one thing that the system adds."""

from collections.abc import Iterable, Mapping
from typing import Any

BASELINE = "hmm"
# The systems that model the dependence between frames, each with the one that does not.
DYNAMIC = {
    "hmm+z": "hmm",
    "trajectory": "hmm",
    "trajectory+full": "hmm+full",
    "trajectory+mmi": "hmm+mmi",
    "arhmm": "arhmm-0",
    "lds": "hmm+fa",
    "combined": "combined-control",
}
CONTROLS = DYNAMIC | {"hybrid": BASELINE}

# The controls that follow another system's settings, with those that do not apply to them.
_FOLLOWS = {"hmm+fa": ("lds", ()), "arhmm-0": ("arhmm", ("order",))}


def with_controls(systems: Iterable[str], settings: Any) -> list[str]:
    """Return the systems, and just before each its control, unless that is already listed."""
    listed, names = list(systems), []
    for name in listed:
        needless = name == "combined" and not DYNAMIC.keys() & set(members_of(settings))
        if name in CONTROLS and CONTROLS[name] not in listed and not needless:
            names.append(CONTROLS[name])
        names.append(name)
    return list(dict.fromkeys(names))


def members_of(settings: Any) -> list[str]:
    """Return the names of the systems that `combined` sums."""
    return [name.strip() for name in settings.combine.split(",")]


def options_of(system: str, options: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return a system's own settings, over those of the system whose control it is."""
    leader, unused = _FOLLOWS.get(system, (system, ()))
    shared = {key: value for key, value in options.get(leader, {}).items() if key not in unused}
    return shared | dict(options.get(system, {}))
