"""Annotations that name lazily imported classes must not break introspection."""

import inspect

import pytest

import deltaspeech as ds


@pytest.mark.parametrize("name", ds.__all__)
def test_signatures_of_public_names_are_readable(name):
    value = getattr(ds, name)
    functions = [value] if inspect.isfunction(value) else []
    if inspect.isclass(value):
        members = inspect.getmembers(value, inspect.isfunction)
        functions = [
            member for key, member in members if key == "__init__" or not key.startswith("_")
        ]
    for function in functions:
        assert str(inspect.signature(function)).startswith("(")
