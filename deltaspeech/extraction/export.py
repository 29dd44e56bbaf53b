"""`write_features`: settling the format, the rate and the files of a batch, and writing it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from deltaspeech.corpus.problems import listing
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.extraction.encoder import Encoder
from deltaspeech.extraction.targets import Inputs, name_outputs
from deltaspeech.extraction.writers import write_archive, write_files
from deltaspeech.formats.names import format_of
from deltaspeech.formats.npy import has_own_header
from deltaspeech.frontend.audio import sample_rate_of
from deltaspeech.frontend.deltas import preset_windows
from deltaspeech.frontend.mel import check_settings
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.sources import as_rate
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.extensions import has_format_extension
from deltaspeech.runtime.files import PathLike, write_text
from deltaspeech.runtime.outputs import Outputs, guarding
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.record import read_object, text_digest, written_with
from deltaspeech.runtime.shards import start_workers
from deltaspeech.runtime.threads import count_jobs

FORMATS = ("npy", "npz", "htk", "ark")

_ARCHIVES = ("npz", "ark")
# Any suffix that could name a format, which excludes those of ``run0.5`` and ``features.v2``.
_EXTENSION = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]*", re.IGNORECASE)
_RECORD = "features.json"


def write_features(
    audio: Inputs,
    out: PathLike,
    preset: str | MelSettings = "kaldi",
    format: str | None = None,
    sample_rate: int | None = None,
    jobs: int | None = None,
    windows: Windows | None = None,
    channel: int | None = None,
    scheduler: str | None = None,
    *,
    tier: TierNames = None,
    force: bool = False,
) -> list[Path]:
    """Write `features` of files, folders or corpora, and return the feature files written.

    `out` is a folder, or a file whose extension gives the `format`. The settings go beside the
    features as JSON. Inputs that are statics already are only given deltas. Bad files do not stop
    the others: one error lists them at the end. With a `scheduler`, the workers write to `out`.
    `force` replaces files that deltaspeech did not write, or that were changed since.
    With a `tier`, as in `Corpus.load`, a directory gives that tier's segments, not whole files.
    """
    out, settings, jobs = Path(out), MelSettings.of(preset), count_jobs(jobs)
    own_format = None if out.is_dir() else format_of(out)
    format = _choose_format(out, own_format, format)
    with guarding(force=force):
        named, problems = name_outputs(audio, tier)
        if not named:
            raise InputError(listing("the inputs", problems or ["there are no files to convert"]))
        if not own_format:
            _check_output_directory(out, len(named))
        if channel is not None:
            named = {name: replace(each, channel=channel) for name, each in named.items()}
        rate = _choose_rate(named.values(), sample_rate)
        if rate:
            check_settings(rate, settings)
        encoder = Encoder(settings, windows or preset_windows(settings.style), rate, format)

        if format in _ARCHIVES:
            targets = dict.fromkeys(named.values(), out if own_format else out / f"feats.{format}")
        elif own_format and len(named) > 1:
            raise InputError(f"{out}: names one file, but there are {len(named)}; give a folder")
        else:
            targets = {
                e: out if own_format else out / f"{name}.{format}" for name, e in named.items()
            }
        record = out.with_name(f"{out.name}.json") if own_format else out / _RECORD
        paths = [*dict.fromkeys(targets.values()), record]
        paths += [paths[0].with_suffix(".scp")] if format == "ark" else []
        kind = "" if own_format else "features"
        outputs = Outputs(record.parent, kind, paths, lambda: _unrecorded(record, paths, kind))
    described = encoder.record()
    outputs.check_repeats(
        {*named, *(["feats"] if format in _ARCHIVES else [])}, [_RECORD], _digest(described)
    )
    write = write_archive if format in _ARCHIVES else write_files
    with (
        outputs.replacing(_digest(described)) as waiting,
        start_workers(jobs, scheduler) as workers,
    ):
        failed = write(targets, encoder, workers, waiting)
        if written := len(targets) - len(failed):
            write_text(record, json.dumps(described, indent=2) + "\n")
    if problems := problems + failed:
        if written:
            log.info(f"Wrote the features of {written} of {len(targets)} recordings to {out}")
        raise InputError(listing("some files were not converted", problems))
    return list(dict.fromkeys(targets.values()))


def _choose_format(out: Path, own: str | None, asked: str | None) -> str:
    if asked not in (*FORMATS, None):
        raise InputError(f"format: expected one of {', '.join(FORMATS)}, got {asked!r}")
    if own and asked not in (own, None):
        raise InputError(f"{out}: the name says {own}, but the format asked for is {asked}")
    if not own and out.exists() and not out.is_dir():
        raise InputError(
            f"{out}: is a file; give a folder, or a name such as feats.{asked or 'npy'}"
        )
    return own or asked or "npy"


def _check_output_directory(out: Path, recording_count: int) -> None:
    """Refuse to create a directory whose name was probably meant for a file."""
    is_file_name = recording_count == 1 and _EXTENSION.fullmatch(out.suffix)
    if (is_file_name or has_format_extension(out)) and not out.is_dir():
        raise InputError(
            f"{out}: features are not written as {out.suffix}; give a name that ends in one of "
            f".{', .'.join(FORMATS)}, or a directory that exists or has no extension"
        )


def _digest(described: dict) -> str:
    """Digest the settings, so that runs whose features may lie side by side compare equal."""
    return text_digest(json.dumps(described | {"deltaspeech": None}, sort_keys=True))


def _unrecorded(record: Path, claimed: list[Path], kind: str) -> dict[Path, str]:
    """Find the features of an earlier run that left a settings file but no record of outputs."""
    if not (described := read_object(record)).keys() >= {"deltaspeech", "mel", "windows"}:
        return {}
    folder, time = record.parent, record.stat().st_mtime_ns
    if kind:
        archives = [folder / f"feats.{suffix}" for suffix in (*_ARCHIVES, "scp")]
        claimed = [record, *archives, *folder.rglob("*.npy"), *folder.rglob("*.htk")]
    found = written_with(record, [path for path in claimed if path.suffix != ".npy"])
    arrays = (path for path in claimed if path.suffix == ".npy" and path.is_file())
    found += [path for path in arrays if path.stat().st_mtime_ns <= time and has_own_header(path)]
    return dict.fromkeys(found, _digest(described))


def _choose_rate(utterances: Iterable[Utterance], sample_rate: int | None) -> int | None:
    examples: dict[int, Path] = {}
    for path in dict.fromkeys(each.path for each in utterances if not each.is_features):
        with suppress(InputError):  # Reported with the other bad files.
            examples.setdefault(sample_rate_of(path), path)
    if sample_rate is None:
        if len(examples) > 1:
            found = ", ".join(f"{path} is at {rate} Hz" for rate, path in sorted(examples.items()))
            raise InputError(
                f"features at different sample rates are not comparable: {found}; "
                f"choose one, as in --sample-rate {min(examples)}"
            )
        return min(examples, default=None)
    if (lowest := min(examples, default=sample_rate)) < as_rate(sample_rate):
        log.warning(
            f"{examples[lowest]} is at {lowest} Hz: raised to {sample_rate} Hz, "
            "its upper bands are empty"
        )
    return as_rate(sample_rate) if examples else None
