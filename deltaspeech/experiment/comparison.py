"""The results of a comparison, as numbers, as a table and as files."""

from __future__ import annotations  # `inspect.signature` would evaluate the lazy imports.

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaspeech.acoustic.controls import BASELINE, CONTROLS
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError
from deltaspeech.experiment.evaluation import Outcome
from deltaspeech.experiment.nbest import json_line, records
from deltaspeech.experiment.report.excerpts import MOST_FRAMES, Excerpt, choose_examples, shuffled
from deltaspeech.experiment.report.table import csv_speakers, csv_table, latex_table, text_table
from deltaspeech.experiment.result_files import claim_results, model_files, save_models, system_file
from deltaspeech.experiment.statistics import Units, paired_tests
from deltaspeech.language.edits import count_errors, paired
from deltaspeech.language.letters import split_characters
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.runtime.files import PathLike, write_text
from deltaspeech.runtime.inputs import note_inputs
from deltaspeech.runtime.outputs import guarding
from deltaspeech.runtime.ragged import Ragged

if TYPE_CHECKING:
    from deltaspeech.experiment.report.contents import Contents
    from deltaspeech.experiment.report.examples import Example


@dataclass(frozen=True, repr=False)
class Comparison:
    """`results` is what results.json holds. Printing it gives the table."""

    about: Mapping[str, Any]  # the data, the split and the settings
    test: Corpus  # of all folds
    references: Mapping[str, Sequence[str]]
    outcomes: Mapping[str, Sequence[Outcome]]  # per system, one for each fold
    excerpts: Sequence[Excerpt | None] = ()  # for each fold
    shown_ids: Mapping[str, str] = field(default_factory=dict)  # as the files spell them

    def __repr__(self) -> str:
        return text_table(self.results)

    @property
    def systems(self) -> dict[str, dict[str, Any]]:
        return self.results["systems"]

    @property
    def recognizers(self) -> dict[str, Recognizer]:
        """Per system, the recogniser that was tested. `hmmlearn` has none."""
        if self._n_folds > 1:
            raise InputError(
                f"recognizers: each of the {self._n_folds} folds has its own; "
                "use comparison.outcomes[system][fold].recognizer"
            )
        return {name: own.recognizer for name, (own,) in self.outcomes.items() if own.recognizer}

    def nbest(self, system: str) -> list[dict[str, Any]]:
        """Return the lines of nbest/SYSTEM.jsonl: each utterance's candidates, best first."""
        homes = {
            name: ({"fold": number} if self._n_folds > 1 else {}, entries)
            for number, fold in enumerate(self.outcomes[system], 1)
            for name, entries in fold.nbest.items()
        }
        return [
            {"id": self.shown_id(each.id), **record, **homes[each.id][0]}
            for each in self.test
            if each.id in homes
            for record in records(homes[each.id][1])
        ]

    @cached_property
    def hypotheses(self) -> dict[str, dict[str, Sequence[str]]]:
        """Per system, the scored tokens of each utterance that it decoded, as in `references`."""
        split = split_characters if self.about.get("scored_as") == "characters" else tuple
        return {
            system: {
                name: split(words) for name, words in self._merged(system, "hypotheses").items()
            }
            for system in self.outcomes
        }

    @cached_property
    def errors(self) -> dict[str, np.ndarray]:
        """Per system, for each test utterance. One that was not decoded loses all its words."""
        return {
            system: np.array(
                [count_errors(self.references[e.id], found.get(e.id, ())) for e in self.test]
            )
            for system, found in self.hypotheses.items()
        }

    @cached_property
    def units(self) -> Units:
        """What the intervals and the paired tests take to be independent."""
        tokens = [len(self.references[each.id]) for each in self.test]
        speakers = [each.speaker for each in self.test]
        seen = self.about["test_speakers_seen"]
        is_mixed = seen and self.about.get("unseen_test_speakers")
        return Units.of(speakers, tokens, None if is_mixed else seen)

    @cached_property
    def speakers(self) -> dict[str, dict[str, tuple[int, int]]]:
        """Per system, each labelled speaker's errors and tokens."""
        found: dict[str, dict[str, tuple[int, int]]] = {system: {} for system in self.errors}
        for system, counts in self.errors.items():
            for each, count in zip(self.test, counts.tolist()):
                if each.speaker is not None:
                    wrong, said = found[system].get(each.speaker, (0, 0))
                    found[system][each.speaker] = (
                        wrong + count,
                        said + len(self.references[each.id]),
                    )
        return found

    @cached_property
    def confusions(self) -> dict[str, Counter[tuple[str, str]]]:
        """Per system, counts of (said, recognised), with "" for a deleted or inserted word."""
        return {
            system: Counter(
                (said, heard)
                for name, reference in self.references.items()
                for said, heard in paired(reference, found.get(name, ()))
                if said != heard
            )
            for system, found in self.hypotheses.items()
        }

    @cached_property
    def autocorrelations(self) -> dict[str, np.ndarray]:
        """Per system that has residuals, from lag 0, on the reference paths of a test sample."""
        from deltaspeech.experiment.report.residuals import autocorrelation, innovations

        found: dict[str, list[np.ndarray]] = {}
        for fold, excerpt in enumerate(self.excerpts):
            paths = excerpt.aligned[1] if excerpt else {}
            if not excerpt or not (ids := [name for name in excerpt.sample if name in paths]):
                continue
            statics = Ragged.of([excerpt.alone(name, MOST_FRAMES).statics[0] for name in ids])
            states = Ragged.of([paths[name].states[0][:MOST_FRAMES] for name in ids])
            for system, folds in self.outcomes.items():
                recognizer = folds[fold].recognizer
                values = innovations(recognizer.model, statics, states) if recognizer else None
                if values is not None:
                    found.setdefault(system, []).extend(statics.like(values))
        return {system: autocorrelation(sequences) for system, sequences in found.items()}

    @cached_property
    def examples(self) -> list[Example]:
        """The utterances that the report shows: above all those on which systems disagree."""
        from deltaspeech.experiment.report.examples import example_of

        homes = {
            name: (fold, excerpt)
            for fold, excerpt in enumerate(self.excerpts)
            if excerpt
            for name in excerpt.examples
        }
        ids, found = shuffled(homes, self.about["seed"]), []
        for name, reason in choose_examples(ids, self.references, self.hypotheses).items():
            fold, excerpt = homes[name]
            outcomes = {system: folds[fold] for system, folds in self.outcomes.items()}
            found.append(example_of(excerpt, name, reason, self.references[name], outcomes))
        return [each for each in found if each]

    @cached_property
    def results(self) -> dict[str, Any]:
        units, errors, tokens = self.units, self.errors, self.units.tokens
        controls = {system: CONTROLS[system] for system in errors if CONTROLS.get(system) in errors}
        p_values = paired_tests(errors, controls, units)
        densities = {system: self._merged(system, "densities") for system in errors}
        scored = [
            each.id for each in self.test if all(each.id in d for d in densities.values() if d)
        ]
        systems = {}
        for system, folds in self.outcomes.items():
            total, frames = np.sum(
                [densities[system].get(name, (0, 0)) for name in scored] + [(0, 0)], 0
            )
            oracle = self._merged(system, "oracle_errors")
            systems[system] = {
                "errors": int(errors[system].sum()),
                "tokens": int(tokens.sum()),
                "error_rate": float(errors[system].sum() / max(tokens.sum(), 1)),
                "interval": list(units.interval(errors[system], self.about["seed"])),
                "p_against_hmm": p_values.get((system, BASELINE)),
                "control": controls.get(system),
                "p_against_control": p_values.get((system, controls.get(system, ""))),
                "oracle_errors": sum(oracle.get(k, len(v)) for k, v in self.references.items())
                if oracle
                else None,
                "undecoded": len(self.test) - len(self.hypotheses[system]),
                "log_density_per_frame": float(total / frames) if frames else None,
                "density_over": folds[0].density_over,
                "parameters": round(float(np.mean([fold.parameters for fold in folds]))),
                "train_seconds": round(sum(fold.train_seconds for fold in folds), 2),
                "decode_seconds": round(sum(fold.decode_seconds for fold in folds), 2),
                "weights": [fold.recognizer.weights._asdict() for fold in folds if fold.recognizer],
            }
        tests = [{"system": a, "against": b, "p": p} for (a, b), p in p_values.items()]
        unit = {"resampled": units.kind, "resampled_count": len(units)}
        return {**self.about, **unit, "paired_tests": tests, "systems": systems}

    def write(self, folder: PathLike, *, force: bool = False) -> None:
        """Write the results and the report. results.json comes last, once the rest is whole."""
        from deltaspeech.experiment.report.page import write_report

        out = Path(folder)
        results = json.dumps(self.results, indent=1, ensure_ascii=False) + "\n"
        with guarding(force=force):
            note_inputs(self.test.files)
            outputs = claim_results(out, self.outcomes, self._n_folds)
        with outputs.replacing():
            self._write_lines(out / "ref.txt", self.references)
            for system, found in self.hypotheses.items():
                self._write_lines(system_file(out / "hyp", system, ".txt"), found)
                if lines := "".join(map(json_line, self.nbest(system))):
                    write_text(system_file(out / "nbest", system, ".jsonl"), lines)
                save_models(self.outcomes[system], model_files(out, system, self._n_folds))
            write_text(out / "results.csv", csv_table(self.results))
            write_text(out / "results.tex", latex_table(self.results))
            write_text(out / "speakers.csv", csv_speakers(self.speakers, self.about["note"]))
            write_report(self._contents(), out)
            write_text(out / "results.json", results)

    @property
    def _n_folds(self) -> int:
        return len(next(iter(self.outcomes.values())))

    def _contents(self) -> Contents:
        from deltaspeech.experiment.report.contents import Contents
        from deltaspeech.experiment.report.question import readings_of

        readings = (readings_of(each) for each in self.excerpts if each)
        curves = {name: [fold.curve for fold in folds] for name, folds in self.outcomes.items()}
        return Contents(
            self.results, self.references, self.hypotheses, self.speakers, self.confusions,
            self.autocorrelations, curves, self.examples, self.shown_ids,
            next(filter(None, readings), None),
        )  # fmt: skip

    def _write_lines(self, path: Path, texts: Mapping[str, Sequence[str]]) -> None:
        rows = ([self.shown_id(each.id), *texts.get(each.id, ())] for each in self.test)
        write_text(path, "".join(" ".join(row) + "\n" for row in rows))

    def shown_id(self, name: str) -> str:
        """An utterance's id in the files, which hold no absolute path."""
        return self.shown_ids.get(name, name)

    def _merged(self, system: str, part: str) -> dict[str, Any]:
        return {
            name: value
            for fold in self.outcomes[system]
            for name, value in getattr(fold, part).items()
        }
