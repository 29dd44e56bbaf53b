"""The values of the `windows` setting: a name, or the user's own `Windows`."""

import json
from collections.abc import Mapping
from typing import Any

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import DROPPING, NAMED, Windows

# A recogniser needs every frame's deltas. Learning the windows starts from those named "learned".
WINDOWS = {name: each for name, each in NAMED.items() if each.edges not in DROPPING} | {
    "learned": Windows([*Windows.hts().filters, Windows.kaldi().filters[1]])
}


def read_windows(value: Any) -> str | Windows:
    """Take a name, a `Windows`, its filters, or its `windows_record`. The last two may be JSON."""
    if isinstance(value, str) and value.strip() in WINDOWS:
        return value.strip()
    try:
        given = json.loads(value) if isinstance(value, str) else value
        if not isinstance(given, Windows):
            given = Windows(**given) if isinstance(given, Mapping) else Windows(list(given))
        given.check_stored()
    except InputError as error:
        raise InputError(f"windows: {error}") from None
    except TypeError, ValueError, RecursionError:
        raise InputError(
            f"windows: expected one of {', '.join(WINDOWS)}, or filters such as "
            f"[[1],[-0.5,0,0.5]], got {value!r}"
        ) from None
    if given.edges in DROPPING:
        raise InputError(
            f"windows: a recogniser needs deltas at every frame, unlike {given.edges!r}"
        )
    first = given.filters[0]
    if first[len(first) // 2] != 1 or sum(map(bool, first)) > 1:
        raise InputError("windows: the first filter must be [1], which keeps the statics")
    return given


def windows_of(setting: str | Windows) -> Windows:
    return WINDOWS[setting] if isinstance(setting, str) else setting


def windows_record(setting: str | Windows) -> str | dict[str, Any]:
    """The setting as results.json holds it."""
    if isinstance(setting, str):
        return setting
    return {"filters": list(map(list, setting.filters)), "edges": setting.edges}
