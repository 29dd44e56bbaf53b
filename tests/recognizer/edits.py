"""Every single edit of a model file's values, from a list of kinds of damage."""

import copy
import io
import json
import zipfile

import numpy as np

SCALARS = [None, "x", "\ud800", -1, 0, 0.5, 10**12, 1e300, float("nan"), True, [], [1]]


def array_edits(array):
    """(name, array) pairs."""
    yield from {
        "shorter": array[:-1], "longer": np.concatenate([array, array[-1:]]), "empty": array[:0],
        "narrower": array[..., :-1], "deeper": array[None], "scalar": np.zeros((), array.dtype),
        "text": array.astype(str), "float32": array.astype("f4"),
        "int8": array.astype(bool).view("i1"),
        "swapped": array.astype(array.dtype.newbyteorder()), "reversed": array[::-1],
        "fortran": np.asfortranarray(array), "zeros": np.zeros_like(array),
    }.items()  # fmt: skip
    reals = [np.nan, np.inf, -np.inf, 1e300, -1e300, 1e-300, -1, 0, 9e5, 2e-15, 9e14]
    values = {"f": reals, "i": [-2, -1, 0, 1, 2, 1000, 2**62], "b": [True]}[array.dtype.kind]
    for value in values if array.size else ():
        for name, place in ("first", 0), ("last", -1), ("all", slice(None)):
            edited = array.copy()
            edited.reshape(-1)[place] = value
            yield f"{name}={value}", edited


def edits(path, part):
    """(name, function that writes the edited file), for all that lies under one field."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members.pop("index.json"))

    def writer(keys, value):
        def write(out):
            edited, extra = copy.deepcopy(index), io.BytesIO()
            holder = edited
            for key in keys[:-1]:
                holder = holder[key]
            holder[keys[-1]] = value
            if isinstance(value, np.ndarray):
                np.save(extra, value)
                holder[keys[-1]] = {"array": "extra.npy"}
            new = {"index.json": json.dumps(edited), "extra.npy": extra.getvalue()}
            with zipfile.ZipFile(out, "w") as archive:
                for name, data in (members | new).items():
                    archive.writestr(name, data)
            return out

        return write

    def walk(item, keys):
        name = ".".join(str(key) for key in keys[1:] if key != "fields")
        changes = [(ascii(value), value) for value in SCALARS]
        if isinstance(item, dict) and "array" in item:
            changes = [("None", None), *array_edits(np.load(io.BytesIO(members[item["array"]])))]
        elif isinstance(item, dict):
            changes = [("None", None), ("Weights", {"type": "Weights", "fields": {}})]
            for key, each in item["fields"].items():
                yield from walk(each, [*keys, "fields", key])
        elif isinstance(item, list) and item:
            changes += [("shorter", item[:-1]), ("longer", item + item[-1:])]
            yield from walk(item[0], [*keys, 0])
        for change, value in changes:
            yield f"{name}: {change}", writer(keys, value)

    return walk(index["value"]["fields"][part], ["value", "fields", part])
