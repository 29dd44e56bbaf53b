"""The files of a comparison: their names, the claim on them, and saving its models."""

from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from pathlib import Path

from deltaspeech.errors import InputError
from deltaspeech.experiment.evaluation import Outcome
from deltaspeech.recognizer.model_file import write_tree
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.outputs import Outputs
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.record import read_object, written_with


def claim_results(folder: PathLike, systems: Iterable[str], n_folds: int = 1) -> Outputs:
    """Claim every file that a comparison of these systems may write."""
    out = Path(folder)

    def unrecorded() -> dict[Path, str]:
        last = out / "results.json"
        if not (results := read_object(last)).keys() >= {"versions", "paired_tests", "systems"}:
            return {}
        earlier = result_files(out, results["systems"], len(results.get("sizes", ())))
        return dict.fromkeys(written_with(last, earlier), "")

    return Outputs(out, "results", result_files(out, systems, n_folds), unrecorded)


def result_files(out: Path, systems: Iterable[str], n_folds: int) -> list[Path]:
    """List every file that a comparison of these systems may write."""
    from deltaspeech.experiment.report.figures import SUMMARIES

    names = ["ref.txt", "results.csv", "results.tex", "speakers.csv", "report.html", "results.json"]
    figures = [*SUMMARIES, *(f"utterance-{number}" for number in range(1, 10))]
    paths = [out / name for name in names] + [out / "figures" / f"{name}.svg" for name in figures]
    for system in systems:
        paths += [
            system_file(out / "hyp", system, ".txt"),
            system_file(out / "nbest", system, ".jsonl"),
        ]
        paths += model_files(out, system, n_folds)
    return paths


def system_file(folder: Path, system: str, suffix: str) -> Path:
    """Name a system's file. The colon of ``module:Class`` is not allowed on every disk."""
    return folder / (system.replace(":", ".") + suffix)


def model_files(out: Path, system: str, n_folds: int) -> list[Path]:
    """Name a system's model for each fold."""
    folders = [f"models/fold-{n + 1}" for n in range(n_folds)] if n_folds > 1 else ["models"]
    return [system_file(out / folder, system, ".model") for folder in folders]


def save_models(folds: Sequence[Outcome], paths: Sequence[Path]) -> None:
    """Save each fold's model. A user's that no model file can hold costs only a warning."""
    for fold, path in zip(folds, paths):
        if fold.recognizer and not _saved(fold.recognizer, path):
            log.warning(f"{path}: not written; to be saved, a model must be a dataclass of arrays")
            return


def _saved(recognizer: Recognizer, path: Path) -> bool:
    try:
        if is_dataclass(recognizer.model):
            write_tree(path, recognizer)
    except (TypeError, ValueError, KeyError) as error:
        if isinstance(error, InputError) or ":" not in recognizer.system:
            raise
        return False
    return is_dataclass(recognizer.model)
