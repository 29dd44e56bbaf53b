"""Running a comparison at each point of a grid, and the results of them all."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from deltaspeech.errors import InputError
from deltaspeech.experiment.comparison import Comparison
from deltaspeech.experiment.evaluation import Evaluation
from deltaspeech.experiment.grid import CONDITIONS, Point, describe, folder_name, label, points_of
from deltaspeech.experiment.report.sweep_table import csv_sweep, text_sweep
from deltaspeech.experiment.result_files import result_files
from deltaspeech.experiment.sweep_summary import averaged, figure_names, with_best
from deltaspeech.experiment.trial import Experiment, Trial
from deltaspeech.language.edits import count_errors
from deltaspeech.recognizer.decoding import spoken
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.runtime.files import PathLike, write_text
from deltaspeech.runtime.inputs import note_inputs
from deltaspeech.runtime.outputs import Outputs, guarding
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.record import read_object, written_with
from deltaspeech.training.pipeline import plan_development


class Finished(NamedTuple):
    """One point of a sweep."""

    values: Point
    comparison: Comparison
    development: Mapping[str, tuple[int, int]]  # per system, its errors and the tokens, if known


@dataclass(frozen=True, repr=False)
class Sweep:
    """`results` is what sweep.json holds. Printing it gives the table."""

    points: Sequence[Finished]
    choices: Sequence[str]  # the varied keys whose best values are chosen on development data

    def __repr__(self) -> str:
        return text_sweep(self.results)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each point and system."""
        return self.results["rows"]

    @property
    def recognizers(self) -> Mapping[str, Recognizer]:
        """Those of the comparison, if there is only one."""
        if len(self.points) > 1:
            raise InputError("each point has its own recognizers: use points[n].comparison")
        return self.points[0].comparison.recognizers

    @cached_property
    def results(self) -> dict[str, Any]:
        keys, first = list(self.points[0].values), self.points[0].comparison.results
        rows = [row for point in self.points for row in _rows(point)]
        about = [point.comparison.results for point in self.points]
        sentences = re.split(r"(?<=\.) ", first["split"])  # Those that hold for every point stay.
        return {
            "note": " ".join(dict.fromkeys(each["note"] for each in about)),
            "split": " ".join(s for s in sentences if all(s in each["split"] for each in about)),
            "scored_as": min(results["scored_as"] for results in about),  # characters, if any is
            "keys": keys,
            "choices": list(self.choices),
            "versions": first["versions"],
            "rows": rows,
            "averages": with_best(averaged(rows, keys), self.choices),
        }

    def write(self, folder: PathLike, *, force: bool = False) -> None:
        """Write the results and the report. sweep.json comes last, once the rest is whole."""
        from deltaspeech.experiment.report.sweep_page import write_sweep_report

        out = Path(folder)
        with guarding(force=force):
            for point in self.points:
                note_inputs(point.comparison.test.files)
            with _claim(out, [(p.values, p.comparison.outcomes) for p in self.points]).replacing():
                for point in self.points:  # The claim above has checked their files too.
                    point.comparison.write(out / folder_name(point.values), force=True)
                write_text(out / "sweep.csv", csv_sweep(self.results))
                write_sweep_report(self.results, out)
                text = json.dumps(self.results, indent=1, ensure_ascii=False)
                write_text(out / "sweep.json", text + "\n")


def run_sweep(
    experiments: Sequence[tuple[Point, Experiment]], grid: Mapping[str, list[Any]]
) -> Sweep:
    """Check every point, then run them all, and write the results to the experiments' folder.

    Each experiment comes with the values of a recipe's own settings that gave it, if any. It is
    run at each combination of the other keys' values.
    """
    own, out = experiments[0][0].keys(), experiments[0][1].out
    points = points_of({key: values for key, values in grid.items() if key not in own})
    choices = [key for key in grid if key not in (*own, *CONDITIONS, "seed")]
    with ExitStack() as stack:
        trials = [
            ({key: {**fixed, **point}[key] for key in grid}, trial)
            for fixed, experiment in experiments
            for point, trial in zip(points, experiment.trials(points, stack))
        ]
        if out is not None:
            _claim(Path(out), [(at, dict.fromkeys(t.systems, t.splits)) for at, t in trials])
        for values, trial in trials:
            try:
                list(trial.plan())  # This finds the values that do not suit the data.
            except InputError as error:
                raise InputError(f"{describe(values)}: {error}") from None
        finished = []
        for number, (values, trial) in enumerate(trials, 1):
            log.info("Point %d of %d: %s", number, len(trials), describe(values))
            plan = list(trial.plan())  # The last plan lives until now, so its features are shared.
            comparison = trial.run(plan)
            development = _development_errors(trial, plan, choices)
            finished.append(Finished(values, comparison, development))
    sweep = Sweep(finished, choices)
    if out is not None:
        sweep.write(out)
    return sweep


def _development_errors(
    trial: Trial, plan: Sequence[Evaluation], choices: Sequence[str]
) -> dict[str, tuple[int, int]]:
    """Return each system's errors and the tokens, over the development sets of all the splits.

    Without a given development set they cost a second training, which only choices are worth.
    """
    if not (choices or trial.dev):
        return {}
    totals = np.zeros((len(trial.systems), 2), np.int64)
    for evaluation in plan:
        if not (found := plan_development(evaluation.training, trial.dev, trial.job)):
            return {}
        training, dev = found
        if training.development.keys() >= set(trial.systems):
            totals += [training.development[system].get() for system in trial.systems]
        elif choices:
            outcomes = Evaluation.plan(training, dev, trial.job).outcomes(trial.systems)
            split = training.first_pass.get().split_tokens
            for utterance in dev:
                reference = split(spoken(utterance, training.fit.lexicon))
                hypotheses = (split(o.hypotheses.get(utterance.id, ())) for o in outcomes.values())
                totals += [(count_errors(reference, h), len(reference)) for h in hypotheses]
        else:
            return {}
    return {name: (int(row[0]), int(row[1])) for name, row in zip(trial.systems, totals)}


def _rows(point: Finished) -> Iterable[dict[str, Any]]:
    for system, row in point.comparison.systems.items():
        dev_errors, dev_tokens = point.development.get(system, (None, None))
        density, statics = row["log_density_per_frame"], row["density_over"] == "statics"
        ends: Sequence[float | None] = None, None
        if statics and density is not None and (reach := _density_reach(point.comparison, system)):
            ends = density - reach, density + reach
        yield (
            {"values": {key: label(value) for key, value in point.values.items()}, "system": system}
            | {key: row[key] for key in ("errors", "tokens", "error_rate")}
            | dict(zip(("interval_low", "interval_high"), row["interval"]))
            | {"dev_errors": dev_errors, "dev_tokens": dev_tokens}
            | {"dev_error_rate": dev_errors and dev_errors / max(dev_tokens or 0, 1)}
            | {"log_density_statics": density if statics else None}
            | dict(zip(("density_low", "density_high"), ends))
            | {"augmented_not_comparable": None if statics else density}
            | {key: row[key] for key in ("parameters", "train_seconds", "decode_seconds")}
            | {"folder": folder_name(point.values)}
        )  # fmt: skip


def _density_reach(comparison: Comparison, system: str) -> float | None:
    """Return half the 95% t interval of the density per frame, over the units of the errors'."""
    known = {name: pair for f in comparison.outcomes[system] for name, pair in f.densities.items()}
    totals, frames = np.array([known.get(each.id, (0, 0)) for each in comparison.test]).T
    units = replace(comparison.units, tokens=frames)
    if len(np.unique(units.index[frames > 0])) < 2:
        return None
    return float(stdtrit(len(units) - 1, 0.975) * units.standard_error(totals))


def _claim(out: Path, points: Sequence[tuple[Point, Mapping[str, Sized]]]) -> Outputs:
    """Claim the sweep's files and its points' as one set, which replaces any earlier results.

    Each point comes with its systems' folds.
    """
    paths = [out / name for name in ("sweep.csv", "report.html", "sweep.json")]
    paths += [out / "figures" / f"{name}.svg" for name in figure_names(len(points[0][0]))]
    for values, systems in points:
        paths += result_files(out / folder_name(values), systems, max(map(len, systems.values())))

    def unrecorded() -> dict[Path, str]:
        if not read_object(last := out / "sweep.json").keys() >= {"versions", "keys", "rows"}:
            return {}
        return dict.fromkeys(written_with(last, paths), "")

    return Outputs(out, "results", paths, unrecorded)
