"""Sharing recordings among workers, and putting their features in files or in one archive."""

import os
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from deltaspeech.corpus.problems import listing
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.extraction.encoder import Encoder
from deltaspeech.runtime.files import atomic, partial_for
from deltaspeech.runtime.inputs import located
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.scratch import scratch_folder
from deltaspeech.runtime.shards import Shards, Workers

_SHARDS, _SHARD_RECORDINGS = 64, 64  # at the least if there are enough; at the most in each
_CHUNK = 1 << 20  # bytes

_Entry = tuple[str, Iterable[bytes]]


# Recordings, and the file into which their features go, end to end.
_Part = tuple[list[Utterance], Path]


def _encode(parts: list[_Part], encoder: Encoder, folder: Path) -> list[int | str]:
    """Write the parts. Return each recording's number of bytes, or its error message."""
    outcomes: list[int | str] = []
    for utterances, target in parts:
        with (folder / target).open("wb") as file:
            for each in utterances:
                start = file.tell()
                try:
                    with located(each.path, folder) as path:
                        encoder.write(replace(each, path=path), file)
                    outcomes.append(file.tell() - start)
                except InputError as error:
                    outcomes.append(str(error))
                    file.seek(start)
    return outcomes


def _outcomes(shards: list[list[_Part]], encoder: Encoder, workers: Workers) -> Iterator[list]:
    found = Shards.of(shards, workers).map(_encode, encoder, Path.cwd())
    return track(found, "Features", len(shards))


def _runs[Item](items: list[Item]) -> list[list[Item]]:
    size = min(max(len(items) // _SHARDS, 1), _SHARD_RECORDINGS)
    return [items[start : start + size] for start in range(0, len(items), size)]


def write_files(
    targets: dict[Utterance, Path], encoder: Encoder, workers: Workers, waiting: dict[Path, Path]
) -> list[str]:
    """Write each recording's file, add it to those `waiting` to appear, and list the errors."""
    waiting |= {path: partial_for(path) for path in targets.values()}
    shards = _runs([([each], waiting[path]) for each, path in targets.items()])
    outcomes = [each for shard in _outcomes(shards, encoder, workers) for each in shard]
    for path, outcome in zip(targets.values(), outcomes):
        if isinstance(outcome, str):
            waiting.pop(path).unlink()
    return [outcome for outcome in outcomes if isinstance(outcome, str)]


def write_archive(
    targets: dict[Utterance, Path], encoder: Encoder, workers: Workers, _: dict[Path, Path]
) -> list[str]:
    """Write one archive, sorted by id as Kaldi expects, unless every recording is bad."""
    path, problems = next(iter(targets.values())), []
    runs = _runs(sorted(targets, key=lambda each: each.id))

    def entries(scratch: Path) -> Generator[_Entry]:
        parts = [(run, scratch / str(number)) for number, run in enumerate(runs)]
        for found, (run, part) in zip(_outcomes([[p] for p in parts], encoder, workers), parts):
            with part.open("rb") as file:
                for utterance, outcome in zip(run, found):
                    if isinstance(outcome, str):
                        problems.append(outcome)
                    else:
                        sizes = (min(_CHUNK, left) for left in range(outcome, 0, -_CHUNK))
                        yield utterance.id, map(file.read, sizes)
            part.unlink()
        if len(problems) == len(targets):
            raise InputError(listing("no file was converted", problems))

    with scratch_folder(path.parent, 0o777) as scratch, closing(entries(scratch)) as found:
        (_write_ark if encoder.format == "ark" else _write_npz)(path, found)
    return problems


def _write_ark(path: Path, entries: Iterable[_Entry]) -> None:
    name, script = os.fsencode(os.path.abspath(path)), path.with_suffix(".scp")
    with (
        atomic(script) as partial_index,
        atomic(path) as partial,
        partial_index.open("wb") as index,
        partial.open("wb") as archive,
    ):
        for key, matrix in entries:
            archive.write(os.fsencode(f"{key} "))
            index.write(b"%s %s:%d\n" % (os.fsencode(key), name, archive.tell()))
            archive.writelines(matrix)


def _write_npz(path: Path, entries: Iterable[_Entry]) -> None:
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for key, array in entries:
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                member.writelines(array)
