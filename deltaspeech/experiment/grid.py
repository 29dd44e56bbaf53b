"""The points of a sweep, and what each of them sets."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.parsing import Rule
from deltaspeech.runtime.record import text_digest
from deltaspeech.training.named_windows import windows_record
from deltaspeech.training.settings import Settings

Point = Mapping[str, Any]  # a value for each varied key

CLEAN = "clean"
CONDITIONS = "train_fraction", "snr"  # they change the data, and are not the system's to choose
MOST_POINTS = 1000

_FRACTION = Rule("train_fraction", float, 1e-6, 1)
_SNR = Rule("snr", float, -50, 100)
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Setup:
    """The settings of one comparison, and the conditions that it is run under."""

    settings: Settings
    train_fraction: float
    snr: float | None  # None leaves the test audio clean

    @classmethod
    def of(cls, fixed: Settings | Mapping[str, Any] | None, point: Point) -> Self:
        """The point's values take the place of those in `fixed`."""
        if isinstance(fixed, Settings):
            base, values = fixed, dict(point)
        else:
            base, values = Settings(), {**(fixed or {}), **point}
        fraction = _FRACTION.parse("train_fraction", values.pop("train_fraction", 1))
        snr = values.pop("snr", CLEAN)
        try:
            snr = None if str(snr).strip().lower() == CLEAN else _SNR.parse("snr", snr)
        except InputError as error:
            raise InputError(f"{error}; it is in decibels, or the word {CLEAN}") from None
        return cls(base.updated(values), fraction, snr)


def grid_of(vary: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return each key's values as a list. They may be given as text, as `--vary` takes them."""
    if not isinstance(vary, Mapping):
        raise InputError(f'vary: expected a mapping such as {{"mixtures": [1, 2]}}, got {vary!r}')
    grid = {}
    for key, given in vary.items():
        if isinstance(given, str):
            given = _split(key, given)
        if isinstance(given, Mapping) or not isinstance(given, Iterable):
            raise InputError(f"vary: {key} needs a list of values, not {given!r}")
        grid[key] = values = list(itertools.islice(given, MOST_POINTS + 1))
        labels = list(map(label, values))
        if not values or "" in labels:
            raise InputError(f"vary: {key} lacks a value; write it as {key}=A,B,C")
        if twice := [each for n, each in enumerate(labels) if each in labels[:n]]:
            raise InputError(f"vary: {key} has the value {twice[0]} twice")
    if math.prod(map(len, grid.values())) > MOST_POINTS:
        raise InputError(f"vary: these values make more than the limit of {MOST_POINTS:,} points")
    return grid


def points_of(grid: Mapping[str, list[Any]]) -> list[Point]:
    """Return every combination of the values. The last key changes fastest."""
    return [dict(zip(grid, values)) for values in itertools.product(*grid.values())]


def label(value: Any) -> int | float | str:
    """Return a value as tables and plots show it: a number, or the text that `--set` takes."""
    if isinstance(value, Windows):
        return json.dumps(windows_record(value), separators=(",", ":"))
    if value is None or isinstance(value, bool | np.bool_):
        return "auto" if value is None else str(value).lower()
    text = str(value).strip()
    for kind in int, float:
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)):
                return number
    return text


def describe(point: Point) -> str:
    return ", ".join(f"{key}={label(value)}" for key, value in point.items())


def folder_name(point: Point) -> str:
    """Return a name such as ``mixtures=2,seed=1``, which every file system can hold."""
    parts = (f"{quote(key, '+')}={quote(str(label(value)), '+')}" for key, value in point.items())
    name = ",".join(parts)
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{text_digest(name)}"


def _split(key: str, text: str) -> list[str]:
    """Split at the commas that are outside brackets and double quotes."""
    values, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', text, re.DOTALL):
        depth += (token in "[{") - (token in "]}")
        if token == '"' or depth < 0:
            raise InputError(f"vary: {key} has an unmatched {token} in {text}")
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token if depth else token.strip('"')
    if depth:
        raise InputError(f"vary: {key} has an unclosed bracket in {text}")
    return [each.strip() for each in values]
