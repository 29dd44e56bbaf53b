"""Trees of dataclasses and arrays in one file: a zip of JSON and .npy members, with no pickle."""

import dataclasses
import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from deltaspeech import __version__
from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike, atomic

FORMAT = "deltaspeech"
_INDEX = "index.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, ArithmeticError, AttributeError, EOFError, LookupError,
    OSError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


class Layout(NamedTuple):
    """How a class is stored."""

    name: str
    kind: type
    fields: dict[str, str]  # the attribute for each stored name


def save_archive(
    path: PathLike, value: Any, layout_of: Callable[[type], Layout], version: int
) -> None:
    """Write atomically. Equal values give equal bytes."""
    arrays: dict[tuple, tuple[str, np.ndarray]] = {}

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            key = (
                item.dtype,
                item.shape,
                np.isfortran(item),
                hashlib.sha256(item.tobytes()).digest(),
            )
            return {"array": arrays.setdefault(key, (f"{len(arrays)}.npy", item))[0]}
        if dataclasses.is_dataclass(item) or hasattr(item, "_fields"):
            layout = layout_of(type(item))
            fields = {name: encode(getattr(item, own)) for name, own in layout.fields.items()}
            return {"type": layout.name, "fields": fields}
        if isinstance(item, dict):
            return {"dict": {key: encode(each) for key, each in item.items()}}
        if isinstance(item, tuple | list):
            return [encode(each) for each in item]
        return item.item() if isinstance(item, np.generic) else item

    index = {
        "format": FORMAT,
        "version": version,
        "written_by": __version__,
        "value": encode(value),
    }
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_archive(
    path: PathLike,
    layout_named: Callable[[str], Layout],
    migrations: Sequence[Callable[[Any], Any]],
) -> Any:
    """Read what `save_archive` wrote, checking each member's CRC. Lists come back as tuples.

    ``migrations[n - 1]`` turns the JSON tree of version n into that of version n + 1.
    """
    latest = len(migrations) + 1
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            # Members are never compressed, so none can be larger than the file.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("compressed members")
            index = json.loads(archive.read(_INDEX))
            if index["format"] != FORMAT:
                raise ValueError("another format")
            if index["version"] > latest:
                raise InputError(
                    f"written by deltaspeech {index['written_by']} in format {index['version']}, "
                    f"and this version reads formats up to {latest}; upgrade deltaspeech"
                )

            @cache
            def array(name: str) -> np.ndarray:
                return _parsed(archive.read(name))

            tree = index["value"]
            for migrate in migrations[index["version"] - 1 :]:
                tree = migrate(tree)
            return _decode(tree, array, layout_named)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: not a deltaspeech model, or cut short or altered ({error})"
        ) from None


def _parsed(member: bytes) -> np.ndarray:
    """Read an .npy member. Only one whose header claims more than it holds counts as damaged."""
    try:
        return np.lib.format.read_array(io.BytesIO(member), allow_pickle=False)
    except MemoryError as error:
        if math.prod(getattr(error, "shape", ())) > len(member):
            raise ValueError("an array's header declares more than it holds") from None
        raise


def _decode(
    item: Any, array: Callable[[str], np.ndarray], layout_named: Callable[[str], Layout]
) -> Any:
    if isinstance(item, list):
        return tuple(_decode(each, array, layout_named) for each in item)
    if not isinstance(item, dict):
        return item
    if "array" in item:
        return array(item["array"])
    named = item["dict"] if "dict" in item else item["fields"]
    values = {key: _decode(each, array, layout_named) for key, each in named.items()}
    if "dict" in item:
        return values
    layout = layout_named(item["type"])
    return layout.kind(**{layout.fields[name]: value for name, value in values.items()})
