"""The one rule for outputs: replace only what deltaspeech wrote and nobody has changed since.

A command names its inputs, claims its outputs before the work, and writes them in one block::

    with guarding(model, corpus, force=force):
        outputs = Outputs(folder, "align", [folder / "scores.jsonl"])  # or one_file(path)
        ...  # the work
        with outputs.replacing():
            write_text(folder / "scores.jsonl", text)  # or anything else that uses `atomic`

`force` gives up other people's files and changed ones, but never an input.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.runtime import files
from deltaspeech.runtime.extensions import check_directory_name
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import file_version, note_inputs, noted_inputs, noting_inputs
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.record import (
    RECORD,
    Origin,
    Record,
    content_digest,
    read_dirty_names,
    read_record,
    write_record,
)

# Finds the files that have no record but are known to be ours, each with its `settings`.
Unrecorded = Callable[[], Mapping[Path, str]]

_forced: ContextVar[bool] = ContextVar("forced", default=False)
_MOST_NAMED = 10


@contextmanager
def guarding(*inputs: object, force: bool = False) -> Iterator[None]:
    """Mark the scope of one command. A nested one inherits the outer's inputs and `force`.

    Those of `inputs` that are paths are protected, and so is every file that `read_text` reads.
    """
    token, outer = _forced.set(force or _forced.get()), noted_inputs()
    try:
        with noting_inputs():
            note_inputs(outer)
            note_inputs(each for each in inputs if isinstance(each, str | os.PathLike))
            yield
    finally:
        _forced.reset(token)


class Outputs:
    """A claim on `paths` under `folder`, which raises `InputError` if one may not be replaced.

    The files of one `kind` in a folder form a set, of which a new run leaves nothing out of date.
    Files of the kind "" stand alone.
    """

    def __init__(
        self, folder: PathLike, kind: str, paths: Iterable[Path], unrecorded: Unrecorded = dict
    ) -> None:
        self._folder, self._kind, self._force = Path(folder), kind, _forced.get()
        self._prefix = str(self._folder / "_")[:-1]
        self._inputs = noted_inputs()
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}
        self._claimed = dict.fromkeys(map(self._name, paths))
        if kind and files.waiting_in(self._folder) is None:
            check_directory_name(self._folder)
        for name in {name.rpartition("/")[0]: name for name in self._claimed}.values():
            files.check_writable(self._prefix + name)
        with files.exclusive(self._folder):
            record = read_record(self._folder)
            known = self._of_kind(record) if kind else self._claimed.keys() <= record.keys()
            self._adopted: Record = {
                name: {digest: Origin(kind, settings)}
                for path, settings in ({} if known else unrecorded()).items()
                if (digest := self._digest(name := self._name(path)))
            }
            self._record = self._adopted | record
            self._check(self._claimed)

    def check_repeats(self, stems: Collection[str], shared: Collection[str], settings: str) -> None:
        """Refuse to remove another batch's files: a run must redo one of those that it outdates.

        `stems` are the names of this run's recordings. `shared` files belong to no one recording.
        """
        others = [
            name
            for name in self._of_kind(self._record)
            if name not in shared and (origin := self._origin(name)) and origin.settings != settings
        ]
        if others and not self._force and not any(n.rpartition(".")[0] in stems for n in others):
            raise InputError(
                f"{self._prefix}{others[0]}: is from a different run on other recordings, whose "
                "files would be removed; write somewhere else, or give --force"
            )

    @contextmanager
    def replacing(self, settings: str = "") -> Iterator[dict[Path, Path]]:
        """What `atomic` writes under the folder appears, in order, if the block ends without error.

        Earlier files of the set go, except unclaimed ones that were written with equal `settings`,
        a digest of whatever makes them current. Yields the temporary path of each file, to which
        the block may add. Within another such block, the files join that one's.
        """
        if (outer := files.waiting_in(self._folder)) is not None:
            yield outer
            return
        with files.withheld(self._folder) as waiting:
            yield waiting
            if waiting:
                files.sync(list(waiting.values()))
                partials = {self._name(path): partial for path, partial in waiting.items()}
                origin = Origin(self._kind, settings)
                new = {name: {content_digest(path): origin} for name, path in partials.items()}
                with files.exclusive(self._folder):
                    self._commit(partials, new, settings)

    def _commit(self, partials: dict[str, Path], new: Record, settings: str) -> None:
        """Swap the files in.

        The record meanwhile lists both contents, so a killed run can be redone, and marks the files
        as dirty, so that readers refuse the mixture.
        """
        self._record = old = self._adopted | read_record(self._folder)
        self._check(partials)  # Much may have happened since the claim.
        stale = self._stale(partials, settings)
        gone = {*stale, *new}
        kept = {n: old[n] for n in old if n not in gone and os.path.lexists(self._prefix + n)}
        both = old | {name: old.get(name, {}) | contents for name, contents in new.items()}
        # A complete run also resolves what an interrupted run left of the same set.
        dirty_before = read_dirty_names(self._folder / RECORD)
        dirty_after = (dirty_before & kept.keys()) - {*self._of_kind(kept)}
        dirty_during = dirty_before | gone if len(gone) > 1 else dirty_before

        def swap() -> None:
            write_record(self._folder, both, dirty_during)
            for name in stale:
                Path(self._prefix + name).unlink(missing_ok=True)
            for name in list(partials):
                try:
                    os.replace(partials[name], self._prefix + name)
                except FileNotFoundError:
                    if self._digest(name) not in new[name]:  # Or it was moved just before Ctrl-C.
                        raise
                del partials[name]
            if kept | new != both or dirty_after != dirty_during:
                write_record(self._folder, kept | new, dirty_after)

        try:
            swap()
        except BaseException as error:
            if not isinstance(error, Exception):  # An interruption waits until the set is whole.
                swap()
            raise
        for folder in sorted({up for n in stale for up in Path(n).parents[:-1]}, reverse=True):
            with suppress(OSError):  # It is not empty.
                (self._folder / folder).rmdir()
        if stale:
            log.info(f"Removed {len(stale)} outdated files, such as {self._prefix}{stale[0]}")

    def _stale(self, written: Collection[str], settings: str) -> list[str]:
        def is_outdated(name: str, origin: Origin) -> bool:
            current = settings and origin.settings == settings and name not in self._claimed
            return origin.kind == self._kind and not current

        names = [
            name
            for name in self._of_kind(self._record)
            if name not in written
            and any(is_outdated(name, origin) for origin in self._record[name].values())
            and os.path.isfile(self._prefix + name)
        ]
        inputs, stale = self._inputs_among(names), []
        for name in names:
            if name in inputs or not (origin := self._origin(name)):
                why = "is an input" if name in inputs else "has been changed"
                log.warning(f"{self._prefix}{name}: is from an earlier run, but {why} and stays")
            elif is_outdated(name, origin):
                stale.append(name)
        return stale

    def _check(self, names: Iterable[str]) -> None:
        present = [name for name in names if os.path.lexists(self._prefix + name)]
        if inputs := self._inputs_among(present):
            raise InputError(f"{self._prefix}{min(inputs)}: is one of the inputs; write elsewhere")
        refused = []
        for name in present:
            path = self._prefix + name
            if not self._force and self._origin(name):
                continue
            if os.path.exists(path) and not os.path.isfile(path):
                files.check_writable(path)
                raise InputError(f"{path}: is not an ordinary file; write elsewhere")
            if self._force:
                continue
            if name in self._record:
                refused.append(f"{path}: has been changed since deltaspeech wrote it")
            elif os.path.islink(path) or os.path.getsize(path):  # `mktemp` makes an empty one.
                refused.append(f"{path}: exists, and deltaspeech has no record of writing it")
        if refused:
            more = [f"and {len(refused) - _MOST_NAMED} more"] if refused[_MOST_NAMED:] else []
            advice = "Nothing was replaced. Write elsewhere, or give --force to replace."
            raise InputError("\n".join([*refused[:_MOST_NAMED], *more, advice]))

    def _inputs_among(self, names: Collection[str]) -> set[str]:
        """Select the names that are inputs, also through links or on a disk that ignores case."""
        inputs = set(map(_identity, self._inputs)) - {None} if names else set()
        return {name for name in names if _identity(self._prefix + name) in inputs}

    def _of_kind(self, record: Record) -> list[str]:
        kind = self._kind
        return [n for n in record if kind and any(o.kind == kind for o in record[n].values())]

    def _origin(self, name: str) -> Origin | None:
        """Return the file's origin, or None unless the file is still as deltaspeech wrote it."""
        return self._record[name].get(self._digest(name)) if name in self._record else None

    def _digest(self, name: str) -> str:
        """Return the file's digest, or "" if it is unreadable.

        It is cached until the file changes.
        """
        try:
            if not os.path.isfile(path := self._prefix + name):
                return ""
            stamp = file_version(path)
            if name not in self._digests or self._digests[name][0] != stamp:
                self._digests[name] = stamp, content_digest(path)
        except OSError:
            return ""
        return self._digests[name][1]

    def _name(self, path: Path) -> str:
        if self._prefix and (text := str(path)).startswith(self._prefix):
            return text[len(self._prefix) :].replace(os.sep, "/")
        return path.absolute().relative_to(self._folder.absolute()).as_posix()


def one_file(path: PathLike, is_ours: Callable[[Path], bool] = lambda path: False) -> Outputs:
    """Claim a file that stands alone. `is_ours` is asked about one that has no record."""
    file = Path(path)
    files.check_writable(file)
    return Outputs(
        file.parent, "", [file], lambda: {file: ""} if file.is_file() and is_ours(file) else {}
    )


def _identity(path: PathLike) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino
