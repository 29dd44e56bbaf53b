"""The one parser of settings. It reads text from a command line and checks values from Python."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, fields
from typing import Any, NamedTuple, get_args

from deltaspeech.errors import InputError

_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0")


class Rule(NamedTuple):
    """What one setting may be. `kind` is bool, int, float or str, perhaps with ``| None``.

    For any other kind, `reader` takes the value or its text, and raises `InputError` for a bad one.
    """

    attribute: str
    kind: Any
    low: float = 0
    high: float = math.inf
    choices: Collection[str] = ()
    reader: Callable[[Any], Any] | None = None

    def parse(self, key: str, value: Any) -> Any:
        if self.reader:
            return self.reader(value)
        kinds, text = get_args(self.kind) or (self.kind,), str(value).strip()
        if type(None) in kinds and text.lower() in ("none", "null", "auto"):
            return None
        if kinds[0] is bool:
            if text.lower() not in _TRUE + _FALSE:
                raise InputError(f"{key}: expected true or false, got {value!r}")
            return text.lower() in _TRUE
        if kinds[0] in (int, float):
            return self._number(key, value, kinds[0])
        if self.choices and text not in self.choices:
            raise InputError(f"{key}: expected one of {', '.join(self.choices)}, got {value!r}")
        return text

    def _number(self, key: str, value: Any, kind: type) -> Any:
        try:
            number = kind(str(value))
        except ValueError:
            number = math.nan
        if not self.low <= number <= self.high or number == math.inf:
            bounded = self.high < math.inf
            limit = (
                f"from {self.low:g} to {self.high:g}" if bounded else f"of at least {self.low:g}"
            )
            noun = "whole number" if kind is int else "number"
            raise InputError(f"{key}: expected a {noun} {limit}, got {value!r}")
        return number


def setting(
    default: Any, low: float = 0, high: float = math.inf, choices: Collection[str] = (),
    key: str | None = None, reader: Callable[[Any], Any] | None = None,
) -> Any:  # fmt: skip
    """A dataclass field that is a setting. Its `key` is the field's name, unless one is given."""
    return field(default=default, metadata={"limits": (low, high, choices, reader), "key": key})


def rules_of(kind: Any) -> dict[str, Rule]:
    """By key, the rules of a dataclass's `setting` fields."""
    return {
        each.metadata["key"] or each.name: Rule(each.name, each.type, *each.metadata["limits"])
        for each in fields(kind)
        if "limits" in each.metadata
    }


def parse(values: Mapping[str, Any], rules: Mapping[str, Rule], prefix: str = "") -> dict[str, Any]:
    """Typed values by attribute, from values or text by key. Messages put `prefix` before a key."""
    for key in values:
        if key not in rules:
            close = difflib.get_close_matches(str(key), rules, 1)
            hint = (
                f"did you mean {close[0]}?" if close else f"there are: {', '.join(rules) or 'none'}"
            )
            raise InputError(f"no setting is called {prefix}{key}; {hint}")
    return {rules[k].attribute: rules[k].parse(prefix + k, value) for k, value in values.items()}


def values_of(instance: Any) -> dict[str, Any]:
    """By key, the values of a dataclass's `setting` fields."""
    return {key: getattr(instance, rule.attribute) for key, rule in rules_of(instance).items()}


def validate(instance: Any) -> None:
    """For a frozen dataclass's `__post_init__`: put its settings through the parser."""
    vars(instance).update(parse(values_of(instance), rules_of(instance)))
