"""Listing the recordings in a batch of inputs, and giving each one's output a unique name."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.folders import recording_files
from deltaspeech.corpus.layouts import lists_utterances
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance, escape_id, relative_ids
from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import note_inputs

Inputs = PathLike | Iterable[PathLike | Utterance]

# What would lead out of the output folder, hide a file, or not be a name on every system.
_UNFIT = re.compile(r'(?<![^/])[./]|/$|[\\:*?"<>|\x00-\x1f]')


def name_outputs(inputs: Inputs, tier: TierNames = None) -> tuple[dict[str, Utterance], list[str]]:
    """Return the utterances by relative name without extension, and why any input gave none.

    A corpus's utterances are named by id, and loose files by their path below their common folder,
    which becomes their id. No two names are the same, even on a disk that ignores case.
    """
    listed: list[Utterance] = []
    loose: dict[str, Path] = {}
    roots, problems = set(), []
    note_inputs(inputs.sources if isinstance(inputs, Corpus) else ())
    for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        try:
            if isinstance(item, Utterance):
                listed.append(item)
            elif lists_utterances(path := Path(item)) or (tier and os.path.isdir(path)):
                listed += Corpus.load(path, tier=tier)
                note_inputs([path])
            else:
                folder = os.path.isdir(path)
                for file in [path / name for name in recording_files(path)] if folder else [path]:
                    loose.setdefault(os.path.abspath(file), file)
                roots.add(os.path.abspath(path if folder else path.parent))
        except InputError as error:
            problems.append(str(error))
    names = relative_ids(each.id for each in listed)
    pairs = [(_UNFIT.sub(_escaped, names[each.id]), each) for each in dict.fromkeys(listed)]
    pairs += _mirrored(loose, os.path.commonpath(list(roots))) if loose else []
    owners: dict[str, Utterance] = {}
    for name, each in pairs:
        if (owner := owners.setdefault(name.casefold(), each)) is not each:
            raise InputError(
                f"{owner.source} and {each.source} would both be written as {name}; rename one"
            )
    Corpus(each for _, each in pairs)
    note_inputs(each.path for _, each in pairs)
    return dict(pairs), problems


def _escaped(match: re.Match[str]) -> str:
    return "%2E" if match[0] == "." else quote(match[0], safe="")


def _mirrored(files: dict[str, Path], root: str) -> list[tuple[str, Utterance]]:
    """Name files by their path below `root`. Those that differ only in their extension keep it."""
    names = [path[len(root) :].lstrip(os.sep).replace(os.sep, "/") for path in files]
    stems = [os.path.splitext(name)[0] for name in names]
    counts = Counter(stem.casefold() for stem in stems)
    chosen = [stem if counts[stem.casefold()] == 1 else name for stem, name in zip(stems, names)]
    return [(name, Utterance(escape_id(name), file)) for name, file in zip(chosen, files.values())]
