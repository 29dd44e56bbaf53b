"""report.html: one page with no script and nothing to fetch, and its figures as SVG files."""

import io
import json
import shlex
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from deltaspeech.errors import InputError
from deltaspeech.experiment.report import table, verdicts
from deltaspeech.experiment.report.contents import Contents
from deltaspeech.experiment.report.examples import Example
from deltaspeech.experiment.report.figures import (
    example_figure,
    span_of,
    summary_figures,
)
from deltaspeech.experiment.report.html import kept, write_page
from deltaspeech.experiment.report.question import introduction
from deltaspeech.language.edits import count_errors, paired
from deltaspeech.plots import style
from deltaspeech.plots.clips import Sound, sound_of
from deltaspeech.plots.results import ranked_densities
from deltaspeech.plots.wording import contrast
from deltaspeech.recognizer.speaking import audible
from deltaspeech.runtime.progress import log
from deltaspeech.training.settings import Settings

_MOST_SECONDS = 8.0  # of a longer utterance, only the stretch in the picture can be played
_MOST_WORDS = 60


def write_report(contents: Contents, out: Path) -> None:
    log.info("Writing %s", out / "report.html")
    results, pictures = contents.results, {}

    examples = []
    with style.styled():
        for name, figure in summary_figures(contents):
            pictures[name] = kept(figure, name, out)
        for number, example in enumerate(contents.examples, 1):
            drawn, played = _sounds(example, results["sample_rate"])
            name, figure = f"utterance-{number}", example_figure(example, drawn, results["note"])
            pictures[name] = kept(figure, name, out)
            examples.append(_described(example, contents, played) | {"figure": name})
    spoken = _spoken(contents.examples[0]) if examples and results["sample_rate"] else {}

    settings, usual = dict(_flat(results["settings"])), dict(_flat(Settings().record()))
    write_page(
        "report.html.jinja", out,
        results=results, table=table, pictures=pictures, examples=examples, verdicts=verdicts,
        introduction=introduction, spoken=spoken,
        rows={row[0]: dict(zip(table.HEADINGS, row)) for row in table.table_rows(results)},
        densities=ranked_densities(results), autocorrelations=contents.autocorrelations,
        settings=settings, changed={k: v for k, v in settings.items() if usual.get(k) != v},
    )  # fmt: skip


def _sounds(example: Example, rate: int) -> tuple[Sound | None, Sound | None]:
    """The stretch to draw and the one to play. Audio that has gone since the test is left out."""
    try:
        drawn = sound_of(example.utterance, rate, *span_of(example))
        if example.path.times[-1] > _MOST_SECONDS:
            return drawn, drawn
        return drawn, sound_of(example.utterance, rate, 0.0, _MOST_SECONDS)
    except InputError as error:
        log.warning("%s; the report goes without its audio", error)
        return None, None


def _spoken(example: Example) -> dict[str, str]:
    """The two kinds of mean in an example's picture, as sound."""
    path, rate = example.path, example.first_pass.front_end.sample_rate
    start, end = span_of(example)
    shown = (path.times >= start) & (path.times <= end)
    means = {
        "hmm's stepwise means": path.means[shown, : path.statics.shape[1]],
        f"The smooth mean of {example.trajectory}": path.trajectory[shown],
    }
    return {
        name: _flac(Sound(audible(example.first_pass, statics), rate, start))
        for name, statics in means.items()
    }


def _described(example: Example, contents: Contents, sound: Sound | None) -> dict[str, Any]:
    name = example.utterance.id
    reference, groups = contents.references[name], dict[tuple[str, ...], list[str]]()
    for system, found in contents.hypotheses.items():
        groups.setdefault(tuple(found.get(name, ())), []).append(system)

    def split_text(text: str) -> Sequence[str]:
        return example.first_pass.split_tokens(text.split())

    def brief(text: str) -> str:
        return contrast(" ".join(split_text(text)), " ".join(reference), "as said")

    return {
        "example": example,
        "span": span_of(example),
        "audio": sound and _flac(sound),
        "name": contents.shown_ids.get(name, name),
        "whole": example.path.times[-1] <= _MOST_SECONDS,
        "said": _first(paired(reference, reference)),
        "heard": [
            (systems, count_errors(reference, words), _first(paired(reference, words)))
            for words, systems in groups.items()
        ],
        "listed": {
            system: [(brief(e["text"]), e["errors"], e["acoustic"], e["total"]) for e in listed]
            for system, listed in example.listed.items()
        },
        "candidates": {
            system: [
                (tested, (brief(each.text),
                          count_errors(reference, split_text(each.text)), *each.score, total))
                for each, total, tested in listed
            ]
            for system, listed in example.candidates.items()
        },
    }  # fmt: skip


def _first(pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [*pairs[:_MOST_WORDS], *[("…", "…")] * (len(pairs) > _MOST_WORDS)]


def _flac(sound: Sound) -> str:
    buffer, samples = io.BytesIO(), sound.samples / max(np.abs(sound.samples).max(), 1)
    soundfile.write(buffer, samples, sound.sample_rate, "PCM_16", format="FLAC")
    return b64encode(buffer.getvalue()).decode()


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Keys and values as ``--set`` takes them."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "windows":
            yield from _flat(value, "" if key == "options" else f"{key}.")
        elif value is None or isinstance(value, str):
            yield prefix + key, "auto" if value is None else value
        else:
            yield prefix + key, shlex.quote(json.dumps(value))
